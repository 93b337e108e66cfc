"""Proximal policy optimisation (Schulman et al., 2017) of the controller."""

import torch
from torch import Tensor

from augkit.autoaugment.controller import Controller, Space
from augkit.autoaugment.policy import Policy
from augkit.seeding import generator_for
from augkit.settings import Settings
from augkit.training.jobs import one_thread


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Gain from making a good choice likelier, but only until its odds have moved by `clip`."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


class PPO:
    """Asks the controller for policies, and moves it towards those that scored well."""

    def __init__(self, space: Space, settings: Settings) -> None:
        self.space, self.settings = space, settings
        self.generator = generator_for(settings.seed, "controller")
        self.controller = Controller(space, self.generator)
        self.optimizer = torch.optim.Adam(self.controller.parameters(), settings.ppo_lr)
        self.baseline: float | None = None

    @one_thread()
    def ask(self, count: int) -> list[Policy]:
        return [self.space.policy(row) for row in self.controller.sample(count, self.generator)]

    def advantages(self, rewards: list[float]) -> Tensor:
        """How much better each reward was than the moving average of the rewards so far."""
        if self.baseline is None:
            self.baseline = sum(rewards) / len(rewards)
        for reward in rewards:
            self.baseline += (1 - self.settings.baseline_weight) * (reward - self.baseline)
        advantage = torch.tensor(rewards, dtype=torch.float64) - self.baseline
        if self.settings.normalise_advantages:  # then no setting depends on the reward's units
            advantage /= advantage.square().mean().sqrt() + 1e-8
        return advantage

    @one_thread()
    def tell(self, policies: list[Policy], rewards: list[float]) -> dict[str, float]:
        settings = self.settings
        choices = torch.stack([self.space.choices(policy) for policy in policies])
        advantage = self.advantages(rewards)[:, None]  # all 30 choices share the credit
        old_log_p = self.controller(choices)[0].detach()

        # Rewards are dear, so each is used for several passes. Clipping makes that safe.
        for _ in range(settings.passes):
            log_p, entropy = self.controller(choices)
            gain = clipped_objective((log_p - old_log_p).exp(), advantage, settings.clip)
            loss = -(gain.mean() + settings.entropy_weight * entropy.mean())
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()

        log_p, entropy = self.controller(choices)
        ratio = (log_p - old_log_p).exp()
        return {
            "kl": (ratio - 1 - ratio.log()).mean().item(),  # how far this round moved the odds
            "clip_share": ((ratio - 1).abs() > settings.clip).double().mean().item(),
            "entropy": entropy.mean().item(),  # how undecided the controller still is
        }

"""Proximal policy optimisation (Schulman et al., 2017) of the controller."""

from dataclasses import dataclass

import torch
from torch import Tensor

from augkit.controller import Controller, Space
from augkit.policy import Policy
from augkit.seeding import generator_for, one_thread


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Gain from making a good choice likelier, but only until its odds have moved by `clip`."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


@dataclass(eq=False)
class PPO:
    """Asks the controller for policies, and moves it towards those that scored well."""

    space: Space
    seed: int = 0
    lr: float = 3e-3
    clip: float = 0.3
    passes: int = 8
    entropy_weight: float = 0.1
    baseline_weight: float = 0.95
    normalise_advantages: bool = True

    def __post_init__(self) -> None:
        self.generator = generator_for(self.seed, "controller")
        self.controller = Controller(self.space, self.generator)
        self.optimizer = torch.optim.Adam(self.controller.parameters(), self.lr)
        self.baseline: float | None = None

    @one_thread()
    def ask(self, count: int) -> list[Policy]:
        return [self.space.policy(row) for row in self.controller.sample(count, self.generator)]

    def advantages(self, rewards: list[float]) -> Tensor:
        """How much better each reward was than the moving average of the earlier rounds' means."""
        mean = sum(rewards) / len(rewards)
        baseline = mean if self.baseline is None else self.baseline
        self.baseline = self.baseline_weight * baseline + (1 - self.baseline_weight) * mean
        advantage = torch.tensor(rewards, dtype=torch.float64) - baseline
        if self.normalise_advantages:  # then no setting depends on the reward's units
            advantage /= advantage.square().mean().sqrt() + 1e-8
        return advantage

    @one_thread()
    def tell(self, policies: list[Policy], rewards: list[float]) -> dict[str, float]:
        choices = torch.stack([self.space.choices(policy) for policy in policies])
        advantage = self.advantages(rewards)[:, None]  # all 30 choices share the credit
        old_log_p = self.controller(choices)[0].detach()

        # Rewards are dear, so each is used for several passes. Clipping makes that safe.
        for _ in range(self.passes):
            log_p, entropy = self.controller(choices)
            gain = clipped_objective((log_p - old_log_p).exp(), advantage, self.clip)
            loss = -(gain.mean() + self.entropy_weight * entropy.mean())
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()

        log_p, entropy = self.controller(choices)
        ratio = (log_p - old_log_p).exp()
        return {
            "kl": (ratio - 1 - ratio.log()).mean().item(),  # how far this round moved the odds
            "clip_share": ((ratio - 1).abs() > self.clip).double().mean().item(),
            "entropy": entropy.mean().item(),  # how undecided the controller still is
        }

"""The search space, and the LSTM that writes a policy as 30 choices."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from augkit.ops import PAPER_OPS
from augkit.policy import Policy, Step
from augkit.seeding import generator_for

SUB_POLICIES, STEPS, PROBABILITIES, LEVELS = 5, 2, 11, 10
CHOICES = SUB_POLICIES * STEPS * 3  # each step is an op, a probability and a level


@dataclass(frozen=True)
class Space:
    """Turns 30 whole numbers into a policy, and back."""

    ops: tuple[str, ...] = PAPER_OPS
    scale: str = "torchvision"
    fill: int = 128

    @property
    def options(self) -> tuple[int, int, int]:
        return len(self.ops), PROBABILITIES, LEVELS

    def policy(self, choices: Tensor) -> Policy:
        sub_policies = [
            [Step(self.ops[op], tenths / 10, level) for op, tenths, level in steps]
            for steps in choices.view(SUB_POLICIES, STEPS, 3).tolist()
        ]
        return Policy(sub_policies, scale=self.scale, fill=self.fill)

    def choices(self, policy: Policy) -> Tensor:
        steps = [step for sub_policy in policy.sub_policies for step in sub_policy]
        numbers = [(self.ops.index(op), round(p * 10), level) for op, p, level in steps]
        return torch.tensor(numbers).flatten()


class Controller(nn.Module):
    """One LSTM layer of 100 units. Each choice is embedded and fed to the next step.

    All ten steps share one head for ops, one for probabilities and one for levels, so what is
    learned about an op in one place holds in the other nine.
    """

    def __init__(self, space: Space, generator: torch.Generator, units: int = 100) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):  # the layers' own random start is replaced below
            self.start = nn.Parameter(torch.empty(units))
            self.lstm = nn.LSTM(units, units, batch_first=True)
            self.embeddings = nn.ModuleList(nn.Embedding(n, units) for n in space.options)
            self.heads = nn.ModuleList(nn.Linear(units, n) for n in space.options)
        self.double()  # rounding then never flips a draw, so a search resumes on any machine
        for weights in self.parameters():
            nn.init.uniform_(weights, -0.1, 0.1, generator=generator)

    @torch.no_grad()
    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """`count` rows of 30 choices, each choice drawn in the light of those before it."""
        x, state, choices = self.start.expand(count, 1, -1), None, []
        for t in range(CHOICES):
            hidden, state = self.lstm(x, state)
            odds = self.heads[t % 3](hidden[:, 0]).softmax(-1)
            choices.append(torch.multinomial(odds, 1, generator=generator))
            x = self.embeddings[t % 3](choices[-1])
        return torch.cat(choices, 1)

    def log_odds(self, choices: Tensor) -> list[Tensor]:
        """For ops, probabilities and levels, each option's log-probability: N,10,options."""
        fed = torch.stack([embed(choices[:, k::3]) for k, embed in enumerate(self.embeddings)], 2)
        start = self.start.expand(len(choices), 1, -1)
        hidden, _ = self.lstm(torch.cat([start, fed.flatten(1, 2)[:, :-1]], 1))
        return [head(hidden[:, k::3]).log_softmax(-1) for k, head in enumerate(self.heads)]

    def forward(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each choice that was made, and the entropy there. Both N,30."""
        log_odds = self.log_odds(choices)
        chosen = [odds.gather(2, choices[:, k::3, None]) for k, odds in enumerate(log_odds)]
        entropy = [-(odds.exp() * odds).sum(2, keepdim=True) for odds in log_odds]
        return torch.cat(chosen, 2).flatten(1), torch.cat(entropy, 2).flatten(1)


class RandomSearch:
    """The control: every choice is uniform, and nothing is learned."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        self.space, self.generator = space, generator_for(seed, "controller")

    def ask(self, count: int) -> list[Policy]:
        uniform = torch.rand(count, CHOICES, generator=self.generator)
        options = torch.tensor(self.space.options).repeat(CHOICES // 3)
        return [self.space.policy(row) for row in (uniform * options).long()]

    def tell(self, policies: list[Policy], rewards: list[float]) -> None:
        pass

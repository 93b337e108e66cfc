"""A transform's own random generator, made safe for DataLoader workers."""

from typing import Any

import torch
from torch import nn
from torch.utils.data import get_worker_info


class RandomTransform(nn.Module):
    """Draws from the generator of a call, else from its own, else from torch's."""

    def __init__(self, generator: torch.Generator | None) -> None:
        super().__init__()
        self.generator = on_the_cpu(generator)
        self._worker_seed: int | None = None

    def generator_for(self, given: torch.Generator | None) -> torch.Generator | None:
        if given is not None or self.generator is None:
            return on_the_cpu(given)
        # Every worker starts each epoch with the same copy, so reseed it there.
        worker = get_worker_info()
        if worker is not None and worker.seed != self._worker_seed:
            self._worker_seed = worker.seed
            own = int(torch.randint(2**62, (), generator=self.generator))
            self.generator.manual_seed((own + worker.seed) % 2**63)
        return self.generator

    def __getstate__(self) -> dict[str, Any]:
        """A torch.Generator breaks on its way to a spawned worker, so its state travels instead."""
        state = super().__getstate__()
        if self.generator is not None:
            state["generator"] = self.generator.get_state().numpy()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (stored := state["generator"]) is not None:
            self.generator = torch.Generator().set_state(torch.from_numpy(stored.copy()))


def on_the_cpu(generator: Any) -> torch.Generator | None:
    if generator is None or (
        isinstance(generator, torch.Generator) and generator.device.type == "cpu"
    ):
        return generator
    raise TypeError(
        f"generator must be a torch.Generator on the CPU, even for GPU images, got {generator!r}"
    )

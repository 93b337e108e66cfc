"""Muon, which moves a convolution as far along rare directions as along common ones.

`torch.optim.Muon` takes only matrices, and does not hold the weights at a fixed norm.
"""

from collections.abc import Iterable

import torch
from torch import Tensor


def orthogonalised(matrix: Tensor, steps: int = 3) -> Tensor:
    """Nearly the same matrix with every singular value set to 1, by Newton–Schulz iteration."""
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(steps):
        a = x @ x.T
        x = torch.addmm(x, torch.addmm(a, a, a, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum. Convolutions take its direction orthogonalised, and the rest as it is.

    Batch norm hides a convolution's norm from the loss, so the norm is held fixed. A rate then
    always turns the weights by the same angle.
    """

    def __init__(self, groups: Iterable, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(groups, {"weight_decay": 0.0})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state, momentum = self.state[weight], group["momentum"]
                gradient = weight.grad.add(weight, alpha=group["weight_decay"])
                state["velocity"] = gradient.add(state.get("velocity", 0), alpha=momentum)
                direction = gradient.add(state["velocity"], alpha=momentum)
                if weight.ndim == 4:
                    weight.mul_(len(weight) ** 0.5 / weight.norm().clamp(min=1e-7))
                    rows = direction.movedim(1, -1)  # as channels-last weights lie in memory
                    turned = orthogonalised(rows.flatten(1).to(self.dtype))
                    direction = turned.view(rows.shape).movedim(-1, 1)
                weight.sub_(direction, alpha=group["lr"])

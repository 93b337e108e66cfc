"""CUDA graphs: a small network's step is a hundred tiny kernels, and launching them is the cost."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def fastest_convolutions() -> Iterator[None]:
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


class Replayed:
    """Run a step as usual twice, so that cuDNN settles, then record it once and replay it."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self.step, self.calls = step, 0
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, *batch: Tensor) -> Tensor:
        self.calls += 1
        if self.calls <= 3:
            with fastest_convolutions():
                if self.calls < 3:
                    return self.step(*batch)
                self.record(*batch)
        for slot, tensor in zip(self.inputs, batch, strict=True):
            slot.copy_(tensor)
        self.graph.replay()
        return self.output

    def record(self, *batch: Tensor) -> None:
        self.inputs = [torch.empty_like(tensor) for tensor in batch]
        # cuBLAS keeps one workspace for each stream, so graphs that will replay side by side are
        # each recorded on their own. The default stream cannot record.
        stream = torch.cuda.current_stream()
        if stream == torch.cuda.default_stream():
            stream = torch.cuda.Stream()
        # A DataLoader's thread may be pinning memory meanwhile, which the default mode forbids.
        with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            self.output = self.step(*self.inputs)

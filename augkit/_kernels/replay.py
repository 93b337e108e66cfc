"""A small net's training step on a GPU: recorded once as a CUDA graph, and then replayed.

Python takes far longer to launch such a step's few hundred kernels than the GPU takes to run them.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

Step = Callable[..., Tensor]  # (rate, *batch) -> the loss
PLAIN_STEPS = 2  # these make the optimiser's state, and choose the kernels
_ONE_RECORDING = threading.Lock()  # torch allows a process one at a time
# torch deals out its 32 streams in turn, so a new one may be one that another lane is still on.
_IDLE_STREAMS: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


class Replay:
    """Calls `step`, and soon only its recording. Every batch has to have the same shape."""

    def __init__(self, step: Step) -> None:
        self.step, self.calls = step, 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, rate: float, *batch: Tensor) -> Tensor:
        self.calls += 1
        if self.calls <= PLAIN_STEPS:
            return self.step(rate, *batch)
        graph = self.graph or self.record(batch)
        self.rate.fill_(rate)  # a recording always reads the same memory
        for place, part in zip(self.batch, batch, strict=True):
            place.copy_(part)
        graph.replay()
        return self.loss

    def record(self, batch: tuple[Tensor, ...]) -> torch.cuda.CUDAGraph:
        self.rate, self.batch = torch.zeros((), device=batch[0].device), [x.clone() for x in batch]
        self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with _ONE_RECORDING, torch.cuda.graph(self.graph, None, stream, "thread_local"):
            self.loss = self.step(self.rate, *self.batch)
        return self.graph


@contextmanager
def replayed(step: Step, device: torch.device) -> Iterator[Step]:
    """Lend a `Replay` and a stream of its own, so that several trainings can share the GPU."""
    replay, idle = Replay(step), _IDLE_STREAMS[device]
    with _ONE_RECORDING:
        stream = idle.pop() if idle else torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    try:
        with torch.cuda.stream(stream):
            yield replay
    finally:
        stream.synchronize()
        with _ONE_RECORDING:
            replay.graph = None
            idle.append(stream)

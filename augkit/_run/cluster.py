"""Ray, for jobs past one machine. It only runs them: the search loop stays on the driver."""

import logging
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from augkit._run.settings import Settings
from augkit.ops import OPS, register_op
from augkit.seeding import one_thread


@contextmanager
def connected(settings: Settings) -> Iterator[None]:
    """Join or start Ray for a while, if the settings ask for it and it is not running yet."""
    if not (settings.workers or settings.ray_address):
        yield
        return
    if not settings.ray_address:
        # Ray runs any code that reaches its ports, so ours gets a token that nobody else knows.
        os.environ.update(RAY_AUTH_MODE="token", RAY_USAGE_STATS_ENABLED="0")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    try:
        import ray
    except ImportError:
        raise ImportError("workers and ray_address need Ray: pip install ray") from None
    if ray.is_initialized():
        yield
        return
    local: dict[str, Any] = {"num_cpus": settings.workers, "include_dashboard": False}
    how = {} if settings.ray_address else local
    with ray.init(settings.ray_address or "local", logging_level=logging.ERROR, **how):
        try:
            yield
        finally:
            shipped.cache_clear()


@lru_cache(maxsize=1)
def shipped(work: Callable) -> Any:
    """The work holds the data and the shared child. It goes to Ray's object store once."""
    import ray

    return ray.put((work, {name: op.function for name, op in OPS.items() if op.own}))


@lru_cache(maxsize=1)
def received(reference: Any) -> Callable:
    """Each worker unpacks it once, so the images also stay on its GPU between tasks."""
    import ray

    work, own_ops = ray.get(reference)
    for name, function in own_ops.items():
        register_op(name, function)
    return work


def run_task(boxed: list, task: tuple) -> Any:
    with one_thread():
        return received(boxed[0])(*task)


@lru_cache
def remote_task(gpus: int) -> Any:
    """Ray runs a killed worker's task again. With a GPU it would also start a process for each."""
    import ray

    return ray.remote(num_cpus=1, num_gpus=gpus, max_retries=10, max_calls=0)(run_task)


def on_ray(work: Callable, tasks: Sequence[tuple], settings: Settings) -> Iterator[tuple[int, Any]]:
    """Yield each task's number and result, as they finish."""
    with connected(settings):
        import ray

        gpus = int(settings.device != "cpu" and ray.cluster_resources().get("GPU", 0) > 0)
        boxed = [shipped(work)]  # in a list, Ray hands over the reference and not the object
        running = {remote_task(gpus).remote(boxed, task): n for n, task in enumerate(tasks)}
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                yield running.pop(done), ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error

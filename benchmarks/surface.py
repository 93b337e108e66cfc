"""Every public call, command and notebook, at a usual size and at ten times that.

    python benchmarks/surface.py [NAME...] [--notebooks]

The inputs are not the ones that augkit is tuned to: grey, 28×44 px, 1,000 classes, a batch of one.
Each case runs in a process of its own, on one thread. Its floor is the best peer, or the plainest
way to move the same bytes. Needs Linux.
"""

import argparse
import contextlib
import io
import json
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import print_table, watch_memory
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import augkit
from augkit._run.devices import hardware
from augkit._run.evolution import unsearched_guide
from augkit.course.pipeline import notebooks
from augkit.seeding import one_thread

Call = Callable[[], object]
Case = tuple[Call, str, Call | None]  # ours, and the floor's name and call
SHAPE, CLASSES = (1, 28, 44), 1000
NAMES = [f"class {n}" for n in range(CLASSES)]
SMOKE = {"preset": "smoke", "flip": False, "max_train": None, "max_held_out": None}
SMOKE |= {"model": "fast", "child": "fast"}


def noise(count: int, shape: tuple[int, ...] = SHAPE) -> torch.Tensor:
    return torch.randint(256, (count, *shape), dtype=torch.uint8)


def arrays(count: int, classes: int = CLASSES) -> dict[str, np.ndarray]:
    return {"x_train": noise(count)[:, 0].numpy(), "y_train": np.arange(count) % classes}


def fresh() -> Path:
    return Path(tempfile.mkdtemp(dir="."))


def policy_of(count: int) -> augkit.Policy:
    return augkit.Policy.join([augkit.Policy.published("imagenet")] * (count // 25))


def guide_of(pairs: int) -> augkit.Guide:
    return unsearched_guide(NAMES, augkit.Settings.of(active_pairs=pairs))


def batch(transform: Callable[[], Callable], count: int, dtype: torch.dtype = torch.uint8) -> Case:
    images = v2.functional.to_dtype(noise(count), dtype, scale=True)
    return partial(transform(), images), "a copy", images.clone


def one_image(side: int) -> Case:
    image = noise(1, (1, side, side + 16))
    return partial(autoaugment(), image), "torchvision", partial(v2.AutoAugment(), image)


def autoaugment() -> Callable:
    return augkit.AutoAugment(augkit.Policy.published("imagenet"))


def own_op() -> Callable:
    augkit.register_op("Flip", lambda images, strength: images.flip(-2))
    return augkit.AutoAugment(augkit.Policy([[("Flip", 0.5, 0), ("Rotate", 0.5, 3)]]))


def mixing(count: int, guided: bool = False) -> Case:
    inputs = noise(count), torch.randint(CLASSES, (count,))
    mix = augkit.PatchMix(CLASSES, guide=guide_of(CLASSES) if guided else None)
    return partial(mix, *inputs), "CutMix", partial(v2.CutMix(num_classes=CLASSES), *inputs)


def saving(thing: augkit.Policy | augkit.Guide) -> Case:
    plain = thing.to_dict()
    return partial(thing.save, "a"), "json", lambda: Path("b").write_text(json.dumps(plain))


def reading(thing: augkit.Policy | augkit.Guide) -> Case:
    thing.save("a")
    return partial(thing.load, "a"), "json", lambda: json.loads(Path("a").read_bytes())


def load_npz(count: int) -> Case:
    np.savez("a.npz", **arrays(count))
    return partial(augkit.load_dataset, "a.npz"), "np.load", lambda: dict(np.load("a.npz"))


def load_torch(count: int) -> Case:
    pairs = torch.utils.data.TensorDataset(noise(count), torch.arange(count) % CLASSES)
    loader = torch.utils.data.DataLoader(pairs, 256)
    return partial(augkit.load_dataset, pairs), "DataLoader", lambda: list(loader)


def load_files(count: int, source: str, **how: bool) -> Case:
    rows = ["path,label"]
    for n, image in enumerate(noise(count)[:, 0].numpy()):
        Path("photos", str(n % 100)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path := f"photos/{n % 100}/{n}.png")
        rows.append(f"{path},{n % 100}")
    Path("table.csv").write_text("\n".join(rows))

    def uncached() -> None:
        os.environ["AUGKIT_CACHE"] = str(fresh())
        augkit.load_dataset(source, **how)

    return uncached, "ImageFolder", lambda: list(ImageFolder("photos", v2.PILToTensor()))


def command(name: str, count: int, classes: int = CLASSES, **settings: object) -> Case:
    data = augkit.load_dataset(arrays(count, classes))
    return lambda: getattr(augkit, name)(data, fresh(), **SMOKE | settings), "", None


def history(candidates: int) -> Case:
    out = augkit.search(arrays(100, 2), fresh(), reward=len, candidates=candidates, **SMOKE).out
    lines = (out / "history.jsonl").read_bytes().splitlines
    return lambda: augkit.Result(out).history, "json", lambda: [json.loads(x) for x in lines()]


SEARCH_ALONE = {"reward": len, "round_size": 8}
CASES: dict[str, tuple[int, Callable[[int], Case]]] = {  # the usual size, and what it counts
    "Augment, images": (128, partial(batch, partial(augkit.Augment, crop=0.125, flip=True))),
    "AutoAugment, images": (128, partial(batch, autoaugment)),
    "AutoAugment, float images": (128, partial(batch, autoaugment, dtype=torch.float32)),
    "AutoAugment, one image's side": (28, one_image),
    "TrivialAugment, images": (128, partial(batch, augkit.TrivialAugment)),
    "RandAugment, images": (128, partial(batch, augkit.RandAugment)),
    "register_op, images": (128, partial(batch, own_op)),
    "PatchMix, from a batch of one": (1, mixing),
    "PatchMix, images": (128, mixing),
    "PatchMix with a guide, images": (128, partial(mixing, guided=True)),
    "Policy.save, sub-policies": (25, lambda n: saving(policy_of(n))),
    "Policy.load, sub-policies": (25, lambda n: reading(policy_of(n))),
    "to_torchvision, sub-policies": (25, lambda n: (policy_of(n).to_torchvision, "", None)),
    "Guide.save, pairs": (1000, lambda n: saving(guide_of(n))),
    "Guide.load, pairs": (1000, lambda n: reading(guide_of(n))),
    "load_dataset, .npz rows": (10_000, load_npz),
    "load_dataset, Dataset items": (4000, load_torch),
    "load_dataset, PNG files": (1000, partial(load_files, source="photos")),
    "load_dataset, CSV rows": (1000, partial(load_files, source="table.csv")),
    "load_dataset, streamed files": (1000, partial(load_files, source="photos", stream=True)),
    "train, images": (4000, partial(command, "train", epochs=1, batch_size=128)),
    "compare, seeds": (
        1,
        lambda n: command("compare", 400, 10, seeds=n, methods={"": augkit.Method("rand")}),
    ),
    "search, images": (4000, partial(command, "search", child_epochs=1)),
    "search, free candidates": (
        64,
        lambda n: command("search", 40, 2, candidates=n, **SEARCH_ALONE),
    ),
    "evolve, classes": (100, lambda n: command("evolve", 4 * n, n, child_epochs=1)),
    "evolve, generations": (10, lambda n: command("evolve", 400, 100, generations=n)),
    "Result.history, lines": (16, history),
    "copy_course": (
        1,
        lambda n: (lambda: [augkit.copy_course(fresh()) for _ in range(n)], "", None),
    ),
}


def seconds_of(call: Call) -> float:
    """The median of a fifth of a second of calls; of three, if they are quick enough."""
    times: list[float] = []
    while sum(times) < (0.2 if len(times) >= 3 else 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


@one_thread()
def measure(name: str, size: int) -> tuple[float, float, str]:
    """Seconds, the growth of peak memory in MB, and the gap to the floor."""
    usual, case = CASES[name]
    quiet = contextlib.redirect_stdout(io.StringIO())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), quiet:
        with contextlib.chdir(fresh()):
            case(usual)[0]()  # imports and compiles
        ours, floor_name, floor = case(size)
        growth = watch_memory()
        seconds, grown = seconds_of(ours), growth()
        return (
            seconds,
            grown,
            f"{float(format(seconds / seconds_of(floor), '.2g')):g}× {floor_name}" if floor else "",
        )


def row(name: str) -> list[str]:
    usual, context = CASES[name][0], get_context("forkserver")
    context.set_forkserver_preload(["augkit._run.commands", "augkit.show.report", "torch._dynamo"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        small, large = pool.map(measure, [name] * 2, [usual, 10 * usual])
    time_ = f"{1e3 * small[0]:.3g} ms" if small[0] < 1 else f"{small[0]:.1f} s"
    memory = f"{small[1]:.0f} → {large[1]:.0f} MB"
    return [name, f"{usual:,}", time_, f"{large[0] / small[0]:.1f}×", memory, small[2], large[2]]


def notebook_rows() -> list[list[str]]:
    """At the smoke preset, on 200 and on 2,000 training images of 20 classes."""
    rows = [[path.stem] for path in notebooks()]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for count in (200, 2000):
            np.savez(data := f"{count}.npz", **arrays(count * 5 // 3, 20))
            augkit.reproduce(str(count), data, **SMOKE)
            for one in rows:
                result = json.loads(Path(str(count), one[0][:2], "result.json").read_bytes())
                one.append(f"{result['wall_time']} s")
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[""], help="cases that hold one of these words")
    parser.add_argument("--notebooks", action="store_true", help="time the notebooks instead")
    options = parser.parse_args()
    os.environ["TQDM_DISABLE"] = "1"
    print(hardware())
    if options.notebooks:
        print_table(["Notebook", "200 images", "2,000 images"], notebook_rows())
    else:
        header = ["Call, and what is counted", "Usual", "Time", "At 10×", "Peak memory grows by"]
        chosen = (name for name in CASES if any(word in name for word in options.names))
        print_table([*header, "Against the floor", "At 10×"], map(row, chosen))

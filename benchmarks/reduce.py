"""Cut the datasets that the recorded runs use from larger Keras-style .npz files.

    python benchmarks/reduce.py FOLDER

FOLDER holds any of cifar10.npz, svhn-part.npz, cifar100-part.npz and signs.npz, and gets the cuts
beside them.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

# name: (source, {split: (the source's split, rows)}). SVHN's neighbouring rows share a photo, so
# its validation images are one block, apart from the training images.
CUTS = {
    "reduced-cifar10": ("cifar10", {"train": ("train", 0, 4000), "val": ("train", 4000, 8000)}),
    "reduced-svhn": ("svhn-part", {"train": ("train", 0, 1000), "val": ("train", 1034, 4434)}),
    "reduced-cifar100": (
        "cifar100-part",
        {"train": ("train", 0, 8000), "val": ("train", 8000, 10_000)},
    ),
}
# Each is applied to the validation and test images of a CIFAR-10 with 1,000 training images.
SHIFTS = {
    "inverted": lambda x: 255 - x,
    "darkened": lambda x: (0.3 * x).astype(np.uint8),
    "solarized": lambda x: np.where(x < 100, x, 255 - x),
    "rotated": lambda x: np.stack([Image.fromarray(i).rotate(25, fillcolor=(128,) * 3) for i in x]),
}


def in_good_light(signs: dict) -> dict:
    """Train on the brightest two fifths of each class, and validate and test in every light."""
    x, y = signs["x_train"][1::3], signs["y_train"][1::3]  # the middle of each sign's three frames
    bright_first = np.argsort(-x.mean((1, 2, 3)), kind="stable")
    by_class = [bright_first[y[bright_first] == label] for label in np.unique(y)]
    kept = np.sort(np.concatenate([rows[: len(rows) * 2 // 5] for rows in by_class]))
    cut = {"x_train": x[kept], "y_train": y[kept]}
    for xy in "xy":
        cut[f"{xy}_val"], cut[f"{xy}_test"] = np.array_split(signs[f"{xy}_test"], 2)
    return signs | cut


def commonest(signs: dict, count: int) -> dict:
    """Only the classes with the most training images."""
    classes = np.sort(np.argsort(-np.bincount(signs["y_train"]), kind="stable")[:count])
    cut = {"class_names": signs["class_names"][classes]}
    for split in ("train", "val", "test"):
        x, y = signs[f"x_{split}"], signs[f"y_{split}"]
        kept = np.isin(y, classes)
        cut |= {f"x_{split}": x[kept], f"y_{split}": np.searchsorted(classes, y[kept])}
    return cut


def main(folder: Path) -> None:
    if (folder / "signs.npz").exists():
        bright = in_good_light(dict(np.load(folder / "signs.npz")))
        np.savez(folder / "bright-signs.npz", **bright)
        np.savez(folder / "twelve-signs.npz", **commonest(bright, 12))
    for name, (source, cuts) in CUTS.items():
        if (folder / f"{source}.npz").exists():
            whole = dict(np.load(folder / f"{source}.npz"))
            parts = {
                f"{xy}_{split}": whole[f"{xy}_{origin}"][start:stop]
                for split, (origin, start, stop) in cuts.items()
                for xy in "xy"
            }
            np.savez(folder / f"{name}.npz", **whole | parts)
    if (folder / "reduced-cifar10.npz").exists():
        reduced = dict(np.load(folder / "reduced-cifar10.npz"))
        few = reduced | {key: reduced[key][:1000] for key in ("x_train", "y_train")}
        for name, shift in SHIFTS.items():
            shifted = {key: shift(few[key]) for key in ("x_val", "x_test")}
            np.savez(folder / f"{name}.npz", **few | shifted)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

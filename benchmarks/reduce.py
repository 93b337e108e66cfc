"""Cut the datasets that the recorded runs use from larger Keras-style .npz files.

    python benchmarks/reduce.py FOLDER

FOLDER holds any of cifar10.npz, svhn-part.npz and cifar100-part.npz, and gets the cuts beside them.
"""

import sys
from pathlib import Path

import numpy as np

# name: (source, {split: (the source's split, rows)}). SVHN's neighbouring rows share a photo, so
# its validation images are one block, apart from the training images.
CUTS = {
    "reduced-cifar10": ("cifar10", {"train": ("train", 0, 4000), "val": ("train", 4000, 8000)}),
    "reduced-svhn": ("svhn-part", {"train": ("train", 0, 1000), "val": ("train", 1034, 4434)}),
    "reduced-cifar100": ("cifar100-part", {"val": ("test", 0, 1500), "test": ("test", 1500, None)}),
}


def main(folder: Path) -> None:
    for name, (source, cuts) in CUTS.items():
        if (folder / f"{source}.npz").exists():
            whole = dict(np.load(folder / f"{source}.npz"))
            parts = {
                f"{xy}_{split}": whole[f"{xy}_{origin}"][start:stop]
                for split, (origin, start, stop) in cuts.items()
                for xy in "xy"
            }
            np.savez(folder / f"{name}.npz", **whole | parts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

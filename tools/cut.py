"""Cut the embedded sample and the gallery from their sources: python tools/cut.py [FOLDER].

FOLDER holds Fashion-MNIST's four .gz files; Debian's dataset-fashion-mnist installs them in the
default place. The gallery needs scikit-image.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageOps

DATA = Path(__file__).parents[1] / "data"
CLASSES = [
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
]
PHOTOS = ["cat", "coffee", "astronaut", "rocket"]


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    x = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return x, np.frombuffer(labels, np.uint8, offset=8).astype(np.int64)


def cut_sample(folder: Path) -> None:
    """Of each class, in the original order: 50 to train, the next 200 to validate, 200 to test."""
    cuts = {"train": ("train", 0, 50), "val": ("train", 50, 250), "test": ("t10k", 0, 200)}
    arrays: dict = {"class_names": CLASSES}
    for split, (part, start, stop) in cuts.items():
        x, y = read(folder, part)
        rows = np.sort(np.concatenate([np.flatnonzero(y == c)[start:stop] for c in range(10)]))
        arrays |= {f"x_{split}": x[rows], f"y_{split}": y[rows]}
    np.savez_compressed(DATA / "fashion-sample.npz", **arrays)


def cut_gallery() -> None:
    (DATA / "gallery").mkdir(exist_ok=True)
    for name in PHOTOS:
        photo = ImageOps.fit(Image.fromarray(getattr(skimage.data, name)()), (192, 192))
        photo.save(DATA / "gallery" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    cut_sample(Path(sys.argv[1] if sys.argv[1:] else "/usr/share/datasets/fashion-mnist"))
    cut_gallery()

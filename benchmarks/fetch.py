"""Download the datasets of the recorded runs into datasets/, and cut them with reduce.py.

    python benchmarks/fetch.py

The sizes are those of the records. The rows are not, so figures will differ by chance. Nor are
SVHN's crops: the records' digits were cut anew from the full-size photos.
"""

from pathlib import Path

import numpy as np
import reduce
from torchvision.datasets.utils import download_and_extract_archive

from augkit._data import hub

# name: (augkit's name for it on the Hugging Face Hub, training rows, test rows)
PARTS = {
    "cifar10": ("cifar10", 50_000, 10_000),
    "cifar100-part": ("cifar100", 10_000, 3000),
    "svhn-part": ("svhn", 4434, 1952),
    "signs": ("gtsrb", 3921, 3000),
}
FLOWERS = "https://storage.googleapis.com/download.tensorflow.org/example_images/flower_photos.tgz"


def arrays(source: str, *sizes: int) -> dict[str, np.ndarray]:
    splits = hub.fetch(hub.NAMED[source])
    features = splits["train"].features
    image = hub.find_column(features, "Image", ("image", "img"))
    label = hub.find_column(features, "ClassLabel", ("label", "fine_label"))
    found = {"class_names": np.array(features[label].names)}
    for name, size in zip(("train", "test"), sizes, strict=True):
        # SVHN keeps its order, in which the digits of one photo stay together.
        rows = (splits[name] if source == "svhn" else splits[name].shuffle(0)).select(range(size))
        found[f"x_{name}"] = np.stack([x.convert("RGB").resize((32, 32)) for x in rows[image]])
        found[f"y_{name}"] = np.array(rows[label])
    return found


def flowers(folder: Path) -> None:
    """150 photos of each kind."""
    download_and_extract_archive(FLOWERS, folder)
    for kind in (folder / "flower_photos").glob("*/"):
        (folder / "flowers" / kind.name).mkdir(parents=True)
        for photo in sorted(kind.iterdir())[:150]:
            photo.rename(folder / "flowers" / kind.name / photo.name)


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, part in PARTS.items():
        if not (folder / f"{name}.npz").exists():
            np.savez(folder / f"{name}.npz", **arrays(*part))
    if not (folder / "flowers").exists():
        flowers(folder)
    reduce.main(folder)


if __name__ == "__main__":
    main(Path("datasets"))

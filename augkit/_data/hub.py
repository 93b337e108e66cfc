"""Image datasets on the Hugging Face Hub, through the `datasets` library."""

from typing import Any

import numpy as np

from augkit._data.listing import SPLIT_NAMES, Item, Listing, encode_labels, flat_labels

PREFIX = "hf:"  # without it, "owner/name" could not be told from a mistyped path
# As in published work: SVHN's 531,131 "extra" digits train too, and Tiny ImageNet tests on "valid".
RENAMED = {"svhn-full": {"extra": "train"}, "tiny-imagenet": {"valid": "test"}}
RENAMED["zh-plus/tiny-imagenet"] = RENAMED["hf:zh-plus/tiny-imagenet"] = RENAMED["tiny-imagenet"]
NAMED = {
    "cifar10": "uoft-cs/cifar10",
    "cifar100": "uoft-cs/cifar100",
    "svhn": "ufldl-stanford/svhn#cropped_digits",
    "svhn-full": "ufldl-stanford/svhn#cropped_digits",
    "fashion-mnist": "zalando-datasets/fashion_mnist",
    "gtsrb": "tanganke/gtsrb",
    "tiny-imagenet": "zh-plus/tiny-imagenet",
}


def hub_id(source: object) -> str | None:
    """`owner/name` or `owner/name#config`, if `source` asks for a dataset on the Hub."""
    if isinstance(source, str) and source.startswith(PREFIX):
        return source.removeprefix(PREFIX)
    known = (full for short, full in NAMED.items() if source in (short, full.partition("#")[0]))
    return next(known, None)


def fetch(full_id: str) -> Any:
    try:
        import datasets
    except ImportError:
        raise ImportError(f"{full_id} needs the datasets library: pip install datasets") from None
    repository, _, config = full_id.partition("#")
    return datasets.load_dataset(repository, config or None)


def find_column(features: Any, kind: str, usual: tuple[str, ...]) -> str:
    """The column with a usual name, or else the only one of its kind."""
    typed = [name for name, feature in features.items() if type(feature).__name__ == kind]
    found = [name for name in usual if name in features][:1] or typed
    if len(found) != 1:
        raise ValueError(
            f"expected one {kind} column among {list(features)}: rename the right one to "
            f"{usual[0]!r} with rename_column, and pass the result to load_dataset"
        )
    return found[0]


def read_hub(source: Any, renamed: dict[str, str] | None = None) -> Listing:
    """From a `datasets.DatasetDict`, or one `datasets.Dataset`."""
    parts = source if isinstance(source, dict) else {"train": source}
    features = next(iter(parts.values())).features
    image = find_column(features, "Image", ("image", "img"))
    label = find_column(features, "ClassLabel", ("label", "labels", "fine_label"))
    if type(features[image]).__name__ != "Image":
        raise ValueError(f"column {image!r} holds no images: cast it to datasets.Image()")
    items: list[Item] = []
    labels, splits, notes = [], [], []
    for name, part in parts.items():
        name = (renamed or {}).get(name, name)
        table = part.with_format("arrow")[:]  # mapped from disk, with the images still encoded
        values = table[label].to_pylist()
        if name not in SPLIT_NAMES or all(value in (-1, None) for value in values):
            notes.append(f"skipped split {name!r}: not a labelled train, val or test split")
            continue
        for cell in table[image]:
            stored = cell["bytes"]
            items.append(memoryview(stored.as_buffer()) if stored.is_valid else str(cell["path"]))
        labels.append(flat_labels(values, f"column {label!r} of {name}"))
        splits += [SPLIT_NAMES[name]] * len(values)
    if not items:
        raise ValueError(f"no labelled training split among {list(parts)}")
    codes, names = encode_labels(np.concatenate(labels), getattr(features[label], "names", None))
    return Listing(items, codes, names, np.array(splits), notes=notes)

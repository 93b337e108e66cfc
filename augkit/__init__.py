"""Learn, reproduce and use learned image augmentation: AutoAugment and PatchMix."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so a transform pays for neither matplotlib, papermill nor Ray.
_HOMES = {
    "Settings": "settings",
    "Dataset": "datasets",
    "load_dataset": "datasets",
    "register_op": "ops",
    "Augment": "ops",
    "Policy": "autoaugment.policy",
    "AutoAugment": "autoaugment.transform",
    "TrivialAugment": "autoaugment.transform",
    "RandAugment": "autoaugment.transform",
    "Guide": "patchmix.guide",
    "PatchMix": "patchmix.transform",
    "search": "commands",
    "evolve": "commands",
    "train": "commands",
    "compare": "commands",
    "Method": "experiments",
    "Result": "results",
    "reproduce": "course.pipeline",
    "copy_course": "course.pipeline",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'augkit' has no attribute {name!r}")
    return getattr(import_module(f"augkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

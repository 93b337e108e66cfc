"""Learn, reproduce and use learned image augmentation: AutoAugment and PatchMix."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so a transform pays for neither matplotlib, papermill nor Ray.
_HOMES = {
    "Settings": "_run.settings",
    "Dataset": "_data",
    "load_dataset": "_data",
    "register_op": "ops",
    "Augment": "_kernels.transform",
    "Policy": "policy",
    "AutoAugment": "policy",
    "TrivialAugment": "policy",
    "RandAugment": "policy",
    "Guide": "guide",
    "PatchMix": "patchmix",
    "search": "_run.commands",
    "evolve": "_run.commands",
    "train": "_run.commands",
    "compare": "_run.commands",
    "Method": "_run.methods",
    "Result": "_run.results",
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

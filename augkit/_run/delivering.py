"""The model that a run leaves: training it, testing it and storing it."""

import shutil
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from augkit._run.checkpoints import save_state
from augkit._run.experiments import WEIGHTS, run_tasks
from augkit._run.methods import Method
from augkit._run.models import Classifier
from augkit._run.predicting import logits_of
from augkit._run.trainer import Trainer
from augkit.evaluation import weighted_mean

MOST_MISTAKES = 12


def final_task(trainer: Trainer, method: Method) -> tuple[Any, ...]:
    return ((WEIGHTS, method, trainer.settings.seed),) * (trainer.settings.deliver != "none")


def deliver(trainer: Trainer, method: Method, title: str, out: Path) -> dict[str, Any]:
    """Train the recommended model, store it, and say how it does on the test images."""
    s, data = trainer.settings, trainer.data
    if s.deliver == "none":
        return {}
    model = trainer.model()
    model.load_state_dict(*run_tasks(trainer, [*final_task(trainer, method)], "final model"))
    model = model.as_classifier(s.model).to(trainer.device) if trainer.frozen else model
    logits = torch.cat([logits_of(model, x, s.precision) for x in data.test.blocks()])
    save_state(out / "model.pt", {key: value.cpu() for key, value in model.state_dict().items()})
    shape, view = list(data.train.images.shape[1:]), data.view
    if hasattr(model.net, "pretrained_cfg") and not trainer.factory:
        save_for_timm(model.cpu(), data.class_names, shape, view, out / "timm")
    images = len(data.train) + len(data.val) * (s.deliver == "all")
    about = {"method": title, "images": images, "shape": shape, "view": view}
    return {"delivered": about | tested(logits, data.test.labels)}


def tested(logits: torch.Tensor, labels: torch.Tensor) -> dict[str, Any]:
    from scipy.stats import binomtest  # it takes a second, which most commands can save

    sure, named = logits.softmax(1).max(1)
    right = named == labels
    worst = [n for n in sure.argsort(descending=True).tolist() if not right[n]][:MOST_MISTAKES]
    cells = Counter(zip(labels.tolist(), named.tolist(), strict=True))
    return {
        "accuracy": right.double().mean().item(),
        "interval": list(
            map(float, binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson"))
        ),
        "balanced_accuracy": weighted_mean(right, labels)[0],
        "confusion": [[*cell, count] for cell, count in sorted(cells.items())],
        "mistakes": [[n, int(named[n]), float(sure[n])] for n in worst],
    }


def save_for_timm(
    model: Classifier, names: list[str], shape: list, view: list, folder: Path
) -> None:
    """In timm's own format, which also holds the class names and the preprocessing."""
    from timm.models._hub import save_for_hf

    net: Any = model.net.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    _, centre, interpolation = view or (None, 1.0, "bilinear")
    size = (3, *(model.resize_to or shape[1:]))
    framing: Mapping = {"input_size": size, "crop_pct": centre, "interpolation": interpolation}
    kept = {key: value for key, value in net.pretrained_cfg.items() if not key.startswith("test_")}
    net.pretrained_cfg = {**kept, **framing}
    save_for_hf(net, str(folder), {"label_names": list(names)}, safe_serialization=True)
    shutil.copymode(folder / "config.json", folder / "model.safetensors")  # it starts out private

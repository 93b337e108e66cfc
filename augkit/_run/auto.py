"""Which model a run trains: `fast` or a pretrained net, and how much of that net learns."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from augkit._data import Dataset, load_dataset
from augkit._data.pixels import TooLarge
from augkit._run.checkpoints import remembered
from augkit._run.experiments import run_trials
from augkit._run.methods import Method
from augkit._run.models import Unreachable, timm_config
from augkit._run.trainer import Trainer
from augkit.evaluation import weighted_mean

PRETRAINED = "vit_small_patch16_224.augreg_in21k"
TITLES = {"head": "pretrained and frozen", "last": "its last layers tuned", "all": "all tuned"}
RECIPE = {"optimizer", "lr", "weight_decay", "label_smoothing"}  # these suit only one model
HOPELESS = 0.25  # more than the rest of a training, or tuning the last layers, usually gains
ROOM = 10  # with fewer mistakes than this, no rival can be clearly better


def chosen(trainer: Trainer) -> tuple[Trainer, str]:
    """The trainer of the model to use, and why that one. The choice is kept for resuming."""
    s = trainer.settings
    if not (s.pretrained or trainer.open_to_pretrained):
        return trainer, ""
    if fixed := sorted(RECIPE & s.overrides().keys()):
        if not s.pretrained:
            return trainer, f"no pretrained net was tried, since {fixed[0]} is set for this one"
        return as_pretrained(trainer, "all" if s.learns == "auto" else s.learns), ""
    if s.pretrained and s.learns != "auto":
        return as_pretrained(trainer, s.learns), ""
    loaded: list[Trainer] = []

    def candidate(learns: str) -> Trainer:
        loaded[:] = loaded or [as_pretrained(trainer, learns)]
        return loaded[0].changed(learns=learns)

    learns, why = remembered(trainer.path("choice"), lambda: compared(trainer, candidate))
    return candidate(learns) if learns else trainer, why


def as_pretrained(trainer: Trainer, learns: str) -> Trainer:
    """The images again, at the net's own size and with its own crop and interpolation."""
    s = trainer.settings
    config = timm_config(name := s.model if s.pretrained else PRETRAINED)
    s = s.replace(
        model=name, pretrained=True, learns=learns, size=s.size or config["input_size"][-1]
    )
    how: dict[str, Any] = s.for_loading() | {"interpolation": config["interpolation"]}
    how |= {"centre": min(config["crop_pct"], 1), "memory_gb": s.memory_gb / 2}
    if isinstance(trainer.source, Dataset):  # a loaded Dataset has no originals to go back to
        return replace(trainer, settings=s)
    try:
        data = load_dataset(trainer.source, **how)
    except TooLarge:
        try:
            data = load_dataset(trainer.source, **how | {"stream": True})
        except ValueError:  # arrays cannot stay on disk, so each batch is enlarged instead
            data = trainer.data
    return replace(trainer, data=data, settings=s)


def compared(scratch: Trainer, candidate: Callable[[str], Trainer]) -> tuple[str | None, str]:
    """Train each candidate plainly, and score it on the search's half of validation."""
    named, scores = scratch.settings.pretrained, {}
    try:
        probe = (scratch if named else scratch.changed(model=PRETRAINED, pretrained=True)).probe()
    except Unreachable:
        if named:
            raise
        return None, f"{PRETRAINED} could not be downloaded, so no pretrained net was tried"
    if not isinstance(probe.trunk.model.net.get_classifier(), nn.Linear):  # type: ignore[operator]
        return "last", "its head is no single linear layer"
    print("Trying models on validation images", flush=True)

    def right(title: str, trainer: Trainer) -> Tensor:
        val, plain = trainer.data.search_val, trainer.changed(seeds=1, flip=False)
        ((outcome,),) = run_trials(plain, {"": Method()}, ("search_val",), label=title).values()
        scores[title] = weighted_mean(outcome["search_val"] == val.labels, val.labels)[0]
        return (outcome["search_val"] == val.labels).double()

    wanted = scratch.settings.learns
    learns = "head" if wanted == "auto" else wanted
    first = right(TITLES[learns], candidate(learns))
    best = scores[TITLES[learns]]
    if not named:
        right(brief := "fast, briefly", scratch.for_steps(math.ceil(scratch.steps / 4)))
        # The rest of its training hardly removes more than three mistakes in four.
        if scores[brief] > best - HOPELESS and 1 - scores[brief] <= 4 * (1 - best):
            del scores[brief]
            right("fast", scratch)
    if wanted == "auto" and (1 - first).sum() >= ROOM and scores.get("fast", 0) < best + HOPELESS:
        tuned, labels = (
            right(TITLES["last"], candidate("last")),
            candidate("last").data.search_val.labels,
        )
        gain, error = weighted_mean(tuned - first, labels)
        if gain > error:  # it costs ten times as much, so it has to be ahead by more than luck
            learns, best = "last", best + gain
    listed = "; ".join(f"{title} {100 * score:.1f}" for title, score in scores.items())
    why = f"balanced accuracy on {len(first):,} validation images, in %: {listed}"
    return None if scores.get("fast", -1) > best else learns, why

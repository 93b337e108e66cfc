"""What a preset, a model or an optimiser brings with it. `Settings` holds the values of `quick`."""

from typing import Any

# The nets that train with Muon, and their epochs.
FAST = {"auto": 40, "fast-small": 40, "fast": 40, "fast-large": 90}
FEWEST_FAST_STEPS = 800  # a small dataset needs more epochs than that to be fitted
MIXING_TIMES = 4  # mixed images take longer to fit, so on a short schedule they do harm
# Step 5 as we read the paper. The `fast` nets underfit on it, so they mix as in step 1.
THIRDS = {"clean_share": 1 / 3, "guided_share": 1 / 3, "guided_patch_weight": 0.0}

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        **{"max_train": 256, "max_held_out": 400, "epochs": 2, "batch_size": 32, "seeds": 1},
        **{"verdict": False, "child_epochs": 2, "child_batch_size": 32, "tune_steps": 2},
        **{"candidates": 8, "round_size": 4, "finalists": 5, "rescores": 1, "race": False},
        **{"model": "fast-small", "child": "fast-small"},
        **{"population": 8, "generations": 3, "fitness_images": 4},
    },
    "quick": {},
    "gpu": {
        **{"model": "fast-large", "max_steps": 20_000},
        **{"candidates": 640, "round_size": 16, "finalists": 16, "rescores": 2},
        **{"population": 500, "generations": 250},
    },
    "paper": {
        **{"model": "wrn-28-10", "max_steps": None, "cutout": 0.5, "seeds": 5},
        **{"child": "wrn-40-2", "child_size": 64, "child_max_steps": None},
        **{"ops": "all", "reward": "scratch", "race": False},
        **{"candidates": 15_000, "round_size": 100, "finalists": 25, "rescores": 2},
        **{"ppo_lr": 3.5e-4, "entropy_weight": 1e-5, "normalise_advantages": False},
        **{"mixed_share": 1.0, "population": 500, "generations": 250},
        **THIRDS,
    },
}
SGD = {"optimizer": "sgd", "lr": 0.1, "weight_decay": 2e-3, "label_smoothing": 0.0}
SGD_AT = {"gpu": {"lr": 0.05}, "paper": {"weight_decay": 5e-4}}
CHILD_SGD = {"child_lr": 0.1, "child_weight_decay": 2e-3, "tune_lr": 0.008}
CHILD_SGD_AT = {"paper": {"child_epochs": 120, "child_lr": 0.01, "child_weight_decay": 1e-4}}
FINE_TUNING = {"optimizer": "adamw", "lr": 0.01, "weight_decay": 0.01, "batch_size": 32}
FROZEN = {"crop": 0.0, "max_steps": 64}  # its steps only gather augmented views
# The settings that others follow from, in the order in which they do.
DECIDING = (("model", "child", "pretrained", "learns"), ("optimizer",), ("epochs", "child_epochs"))


def defaults(asked: dict[str, Any]) -> dict[str, Any]:
    """The values that follow from the settings that were asked for."""
    preset = asked["preset"]
    values, given = dict(PRESETS[preset]), PRESETS[preset] | asked
    model, pretrained = given.get("model", "fast"), given.get("pretrained")
    muon = model in FAST and not pretrained
    if given.get("optimizer", "muon" if muon else "sgd") != "muon":
        values |= SGD | THIRDS | SGD_AT.get(preset, {}) | (FINE_TUNING if pretrained else {})
    if pretrained and given.get("child", "fast") in ("fast", "fast-small"):
        values["reward"] = "bank"
    if pretrained and given.get("learns") == "head":
        values |= FROZEN
    if pretrained and given.get("learns") == "last" and preset == "quick":
        values["max_steps"] = 150
    if given.get("child", "fast") not in FAST:
        values |= CHILD_SGD | CHILD_SGD_AT.get(preset, {})
    if model == "fast-large" and preset == "quick":
        values["max_steps"] = PRESETS["gpu"]["max_steps"]
    for whose in ("", "child_"):
        if (values | asked).get(f"{whose}epochs"):  # epochs that are named are all run
            values[f"{whose}max_steps"] = None
    return values


def usual_epochs(preset: str, model: str, pretrained: bool, learns: str = "all") -> int:
    if pretrained:
        return 1 if learns == "head" else 8
    return FAST.get(model, 200 if preset in SGD_AT else 160)


def in_first_release(asked: dict[str, Any]) -> dict[str, Any]:
    """These overrides, on top of the defaults of 0.1 that have changed since."""
    small = {"model": "small", "child": "small"}
    quick = small | {"tune_steps": 40, "candidates": 256, "finalists": 12, "rescores": 2}
    then: dict[str, dict] = {"smoke": small, "quick": quick, "paper": {"tune_steps": 40}}
    then["gpu"] = {"model": "wrn-40-2", "child": "small", "tune_steps": 40}
    reward = {"reward": PRESETS[asked["preset"]].get("reward", "finetune")}
    ops = {"ops": PRESETS[asked["preset"]].get("ops", "torchvision")}
    return then[asked["preset"]] | reward | ops | {"fitter": "harder"} | asked

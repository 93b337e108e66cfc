"""Every setting, and the presets that set them all at once. Imports no torch."""

import difflib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError


def comma_separated(value: Any) -> Any:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, le=1e6)]
Count = Annotated[int, Field(ge=1, le=10**8)]
Names = Annotated[tuple[str, ...], BeforeValidator(comma_separated), Field(min_length=1)]
Mutation = Literal["transpose", "invert", "redraw", "swap"]
Mutations = Annotated[tuple[Mutation, ...], BeforeValidator(comma_separated), Field(min_length=1)]


class Settings(BaseModel):
    """Make these with `Settings.of(preset, **overrides)`. The defaults are the `quick` preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Literal["smoke", "quick", "gpu", "paper"] = setting("quick", "sets every size at once")
    seed: int = setting(0, "seeds weights, batches and searches; moves no image between splits")
    device: str = setting("auto", "cpu, cuda or cuda:N; auto takes CUDA when it is there")
    precision: Literal["auto", "float32", "float16", "bfloat16"] = setting(
        "auto", "auto takes bfloat16 on GPUs that have it, float16 on others, float32 on a CPU"
    )
    workers: int = setting(0, "start a local Ray with this many workers", ge=0, le=4096)
    ray_address: str | None = setting(None, "join this Ray cluster")

    # Data
    size: Count | None = setting(None, "working resolution; unset, small images keep theirs")
    split_seed: int = setting(0, "seeds the splits", ge=0)
    max_train: Count | None = setting(None, "use at most this many training images")
    max_held_out: Count | None = setting(None, "use at most this many validation and test images")
    memory_gb: float = setting(8.0, "refuse images that need more memory than this", gt=0)
    stream: bool = setting(False, "leave image files on disk, and read them through a DataLoader")

    # The base augmentation, under every policy
    crop: float = setting(0.125, "the random crop's padding, as a share of the side", ge=0, le=0.5)
    flip: bool | Literal["auto"] = setting("auto", "mirror images; auto decides on validation data")
    cutout: Share = setting(0.0, "the side of a Cutout box after the policy, as a share")

    # Final training
    model: str = setting("small", "small, medium, wrn-40-2, wrn-28-10 or a timm name")
    pretrained: bool = setting(False, "start from timm's weights, with a fine-tuning recipe")
    epochs: Count = setting(160, "passes over the training images")
    max_steps: Count | None = setting(5000, "end sooner than `epochs` on large datasets")
    batch_size: int = setting(128, "images in a step; fewer on tiny datasets", ge=2, le=2**20)
    optimizer: Literal["sgd", "adamw"] = setting("sgd", "sgd is the papers'; adamw fine-tunes")
    lr: Rate = setting(0.1, "the top of the cosine; pretrained weights get a hundredth of it")
    weight_decay: Rate = setting(2e-3, "weight decay")
    seeds: int = setting(3, "trainings of each method in a result or verdict", ge=1, le=1000)
    verdict: bool = setting(True, "end a search by training its result against the rivals")

    # The search's child, which is also PatchMix's f_T
    child: str = setting("small", "the model that a search trains")
    child_size: Count = setting(32, "a search shrinks larger images to this side")
    child_images: Count = setting(4000, "a policy search uses at most this many training images")
    child_epochs: Count = setting(120, "the child's epochs")
    child_max_steps: Count | None = setting(5000, "end it sooner on large datasets")
    child_batch_size: int = setting(128, "the child's batch size", ge=2, le=2**20)
    child_lr: Rate = setting(0.1, "the child's learning rate")
    child_weight_decay: Rate = setting(2e-3, "the child's weight decay")

    # The policy search
    ops: Names = setting(("torchvision",), "op names; torchvision stands for its 14, all for 16")
    scale: Literal["torchvision", "google"] = setting("torchvision", "how levels are read")
    controller: Literal["ppo", "random"] = setting("ppo", "what proposes policies")
    reward: Literal["finetune", "scratch"] = setting("finetune", "what scores them")
    candidates: Count = setting(256, "policies to score")
    minutes: float | None = setting(None, "choose `candidates` to fit this time", gt=0, le=1e7)
    round_size: Count = setting(8, "policies scored between two updates")
    finalists: Count = setting(12, "the best candidates are scored again before choosing")
    rescores: int = setting(2, "how often each finalist is scored again", ge=0, le=1000)
    keep: Count = setting(5, "the best policies that are joined into the result")
    tune_steps: Count = setting(40, "steps of the shared child's fine-tune")
    tune_lr: Rate = setting(0.008, "its learning rate; a higher one makes rewards noisier")
    forgetting: Rate = setting(2.0, "how much it pays to unlearn the training images' quirks")
    hardness: Rate = setting(0.25, "how much a gap between training and validation loss costs")
    ppo_lr: Rate = setting(3e-3, "the controller's learning rate")
    clip: Rate = setting(0.3, "PPO's clip range")
    passes: Count = setting(8, "PPO's passes over each round")
    entropy_weight: Rate = setting(0.1, "PPO's entropy bonus")
    baseline_weight: Share = setting(0.95, "the moving baseline keeps this much at each reward")
    normalise_advantages: bool = setting(True, "scale each round's advantages to unit size")

    # PatchMix
    grid: int = setting(4, "P: a mask has P×P cells", ge=1, le=64)
    cell_probability: Share = setting(0.5, "the chance that a cell comes from the first image")
    mixed_share: Share = setting(0.5, "the share that Random PatchMix, mixup and CutMix mix")
    patch_weight: Share = setting(0.5, "w in L_T = (1 − w)·L_O + w·L_P/P²")
    clean_share: Share = setting(1 / 3, "the share of f_O's samples left as they are")
    guided_share: Share = setting(1 / 3, "the share that follows the guide; the rest is random")
    guided_patch_weight: Share = setting(0.0, "w for f_O; 0 is L_O alone")
    breeder: Literal["genetic", "random"] = setting("genetic", "what proposes guides")
    population: int = setting(100, "individuals in a generation", ge=2, le=10**6)
    generations: Count = setting(60, "generations")
    active_pairs: Count | None = setting(None, "class pairs in a guide; unset, as many as classes")
    tournament: Count = setting(3, "a parent is the fittest of this many")
    crossover: Share = setting(0.5, "the chance that a child has two parents")
    mutation: Share = setting(0.3, "the chance that a child mutates")
    mutations: Mutations = setting(("transpose", "invert", "redraw", "swap"), "how it may mutate")
    elite: int = setting(1, "the best that are kept unchanged", ge=0)
    fitter: Literal["harder", "easier"] = setting("harder", "which mixes count as fitter")
    fitness_images: Count = setting(16, "held-out mixes that score each pair and mask")

    @classmethod
    def of(cls, preset: str = "quick", /, **overrides: Any) -> "Settings":
        """A preset with single settings overridden. Text is read as it would be from a shell."""
        for name in overrides.keys() - cls.model_fields.keys():
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            raise ValueError(f"unknown setting {name!r}" + "".join(f"; {c}?" for c in close))
        try:
            asked = cls.model_validate({"preset": preset} | overrides)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{first['loc'][0]}={first['input']!r}: {first['msg']}") from None
        values = PRESETS[asked.preset] | (FINE_TUNING if asked.pretrained else {})
        if asked.preset == "smoke":
            values |= PRESETS["smoke"]
        for model in ("", "child_"):
            if f"{model}epochs" in overrides:  # epochs that were asked for by name are all run
                values[f"{model}max_steps"] = None
        settings = cls(**values | asked.model_dump(exclude_unset=True))
        if settings.clean_share + settings.guided_share > 1:
            raise ValueError("clean_share and guided_share add up to more than 1")
        if settings.elite >= settings.population:
            raise ValueError("elite must be smaller than population")
        return settings

    def replace(self, **changes: Any) -> "Settings":
        return Settings.of(**self.model_dump() | changes)


FINE_TUNING: dict[str, Any] = {
    **{"epochs": 8, "batch_size": 32},
    **{"optimizer": "adamw", "lr": 0.01, "weight_decay": 0.01},
}

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        **{"max_train": 256, "max_held_out": 400, "epochs": 2, "batch_size": 32, "seeds": 1},
        **{"verdict": False, "child_epochs": 2, "child_batch_size": 32, "tune_steps": 2},
        **{"candidates": 8, "round_size": 4, "finalists": 5, "rescores": 1},
        **{"population": 8, "generations": 3, "fitness_images": 4},
    },
    "quick": {},
    "gpu": {
        **{"model": "wrn-40-2", "epochs": 200, "max_steps": 20_000, "lr": 0.05},
        **{"candidates": 640, "round_size": 16, "finalists": 16},
        **{"population": 500, "generations": 250},
    },
    "paper": {
        **{"model": "wrn-28-10", "epochs": 200, "max_steps": None, "weight_decay": 5e-4},
        **{"cutout": 0.5, "seeds": 5, "child": "wrn-40-2", "child_size": 64},
        **{"child_max_steps": None},
        **{"child_lr": 0.01, "child_weight_decay": 1e-4, "ops": "all", "reward": "scratch"},
        **{"candidates": 15_000, "round_size": 100, "finalists": 25},
        **{"ppo_lr": 3.5e-4, "entropy_weight": 1e-5, "normalise_advantages": False},
        **{"mixed_share": 1.0, "population": 500, "generations": 250},
    },
}

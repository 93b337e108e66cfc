"""Every setting, with its limits. Imports no torch."""

import difflib
import math
import warnings
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from augkit._run import presets


def comma_separated(value: Any) -> Any:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


Share = Annotated[float, Field(ge=0, le=1)]
RETIRED = {"forgetting", "hardness"}  # stored runs hold them
# These say where a run works and not what it is, so a run may resume with others.
PLACE_SETTINGS = {"device", "workers", "ray_address", "memory_gb", "stream"}
LOADING = {"size", "split_seed", "max_train", "max_held_out", "memory_gb", "stream", "class_level"}
LOADING |= {"path_column", "label_column", "image_folder", "unlabelled"}
Rate = Annotated[float, Field(ge=0, le=1e6)]
Count = Annotated[int, Field(ge=1, le=10**8)]
Names = Annotated[tuple[str, ...], BeforeValidator(comma_separated), Field(min_length=1)]
Marks = Annotated[tuple[str | int, ...], BeforeValidator(comma_separated)]
Mutation = Literal["transpose", "invert", "redraw", "swap"]
Mutations = Annotated[tuple[Mutation, ...], BeforeValidator(comma_separated), Field(min_length=1)]


class Settings(BaseModel):
    """Make these with `Settings.of(preset, **overrides)`. The defaults are the `quick` preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Literal["smoke", "quick", "gpu", "paper"] = setting("quick", "sets every size at once")
    seed: int = setting(0, "seeds weights, batches and searches; moves no image between splits")
    device: str = setting("auto", "cpu, cuda or cuda:N; auto takes CUDA when it is there")
    precision: Literal["auto", "float32", "float16", "bfloat16"] = setting(
        "auto", "auto takes half precision on GPUs, and but for SGD on CPUs that have bfloat16"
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
    class_level: Count | None = setting(
        None, "which level of folders names the classes; 1 is the top"
    )
    path_column: str | None = setting(None, "the table's column of image files")
    label_column: str | None = setting(None, "the table's column of classes")
    image_folder: str | None = setting(None, "where a table's images lie, counted from the table")
    unlabelled: Marks | None = setting(
        None, "labels that mean no label; unset, NA, -1 and the like"
    )

    # The base augmentation, under every policy
    crop: float = setting(0.125, "the random crop's padding, as a share of the side", ge=0, le=0.5)
    flip: bool | Literal["auto"] = setting(
        "auto", "mirror images; auto tries whether that does harm"
    )
    cutout: Share = setting(0.0, "the side of a Cutout box after the policy, as a share")

    # Final training
    model: str = setting(
        "auto", "auto, fast, fast-small, fast-large, small, medium, wrn-40-2, wrn-28-10 or timm's"
    )
    pretrained: bool = setting(False, "start from timm's weights")
    learns: Literal["auto", "head", "last", "all"] = setting(
        "auto", "which layers of a pretrained net learn; auto tries the head and the last quarter"
    )
    epochs: Count | None = setting(None, "passes over the images; unset, the model's own schedule")
    max_steps: Count | None = setting(5000, "end the model's own schedule sooner on large datasets")
    batch_size: int = setting(128, "images in a step; fewer on small datasets", ge=2, le=2**20)
    optimizer: Literal["muon", "sgd", "adamw"] = setting("muon", "the model brings its own")
    lr: Rate = setting(0.2, "the rate at the start; pretrained weights get a hundredth of it")
    weight_decay: Rate = setting(1e-3, "weight decay")
    label_smoothing: Share = setting(0.3, "the share of each label that is spread over all classes")
    seeds: int = setting(3, "trainings of each method in a result or verdict", ge=1, le=1000)
    verdict: bool = setting(True, "end a search by training its result against the rivals")
    deliver: Literal["all", "train", "none"] = setting(
        "all", "what the run's model trains on: all but the test images, or the training split"
    )

    # The search's child, which is also PatchMix's f_T
    child: str = setting("fast", "the model that a search trains")
    child_size: int = setting(32, "a search shrinks larger images to this side", ge=2, le=10**8)
    child_images: Count = setting(4000, "a policy search uses at most this many training images")
    child_epochs: Count | None = setting(None, "the child's epochs; unset, its own schedule")
    child_max_steps: Count | None = setting(5000, "end that schedule sooner on large datasets")
    child_batch_size: int = setting(128, "the child's batch size", ge=2, le=2**20)
    child_lr: Rate = setting(0.2, "the child's learning rate")
    child_weight_decay: Rate = setting(1e-3, "the child's weight decay")

    # The policy search
    ops: Names = setting(
        ("auto",), "op names, or the groups torchvision (14), all (16) and photo (6)"
    )
    scale: Literal["torchvision", "google"] = setting("torchvision", "how levels are read")
    controller: Literal["ppo", "random"] = setting("ppo", "what proposes policies")
    reward: Literal["finetune", "scratch", "bank"] = setting(
        "finetune", "what scores them; a pretrained net brings the bank"
    )
    candidates: Count = setting(128, "policies to score")
    minutes: float | None = setting(None, "choose `candidates` to fit this time", gt=0, le=1e7)
    round_size: Count = setting(8, "policies scored between two updates")
    finalists: Count = setting(10, "the best candidates are scored again before choosing")
    rescores: int = setting(1, "how often each finalist is scored again", ge=0, le=1000)
    keep: Count = setting(5, "the best policies that are joined into the result")
    race: bool = setting(True, "let real trainings choose among the result and the free policies")
    tune_steps: Count = setting(20, "steps of the shared child's fine-tune")
    tune_lr: Rate = setting(0.03, "its learning rate; a higher one makes rewards noisier")
    ppo_lr: Rate = setting(3e-3, "the controller's learning rate")
    clip: Rate = setting(0.3, "PPO's clip range")
    passes: Count = setting(8, "PPO's passes over each round")
    entropy_weight: Rate = setting(0.1, "PPO's entropy bonus")
    baseline_weight: Share = setting(0.95, "the moving baseline keeps this much in each round")
    normalise_advantages: bool = setting(True, "scale each round's advantages to unit size")

    # PatchMix
    grid: int = setting(4, "P: a mask has P×P cells", ge=1, le=64)
    cell_probability: Share = setting(0.5, "the chance that a cell comes from the first image")
    mixed_share: Share = setting(0.5, "the share that Random PatchMix, mixup and CutMix mix")
    patch_weight: Share = setting(0.5, "w in L_T = (1 − w)·L_O + w·L_P/P²")
    clean_share: Share = setting(0.5, "the share of f_O's samples left as they are")
    guided_share: Share = setting(0.25, "the share that follows the guide; the rest is random")
    guided_patch_weight: Share = setting(0.5, "w for f_O; 0 is L_O alone")
    breeder: Literal["genetic", "random"] = setting("genetic", "what proposes guides")
    population: int = setting(100, "individuals in a generation", ge=2, le=10**6)
    generations: Count = setting(60, "generations")
    active_pairs: Count | None = setting(None, "class pairs in a guide; unset, as many as classes")
    tournament: Count = setting(3, "a parent is the fittest of this many")
    crossover: Share = setting(0.5, "the chance that an offspring has two parents")
    mutation: Share = setting(0.3, "the chance that an offspring mutates")
    mutations: Mutations = setting(("transpose", "invert", "redraw", "swap"), "how it may mutate")
    elite: int = setting(1, "the best that are kept unchanged", ge=0)
    fitter: Literal["together", "confused", "harder", "easier"] = setting(
        "together", "together: mixes harder than their two classes alone; confused: look-alikes"
    )
    fitness_images: Count = setting(16, "held-out mixes that score each pair and mask")

    @classmethod
    def of(cls, preset: str = "quick", /, **overrides: Any) -> "Settings":
        """A preset with single settings overridden. Text is read as it would be from a shell."""
        for name in overrides.keys() & RETIRED:
            warnings.warn(f"the reward no longer has a {name} term", FutureWarning, stacklevel=2)
            del overrides[name]
        for name in overrides.keys() - cls.model_fields.keys():
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            raise ValueError(f"unknown setting {name!r}" + "".join(f"; {c}?" for c in close))
        try:
            asked = cls.model_validate({"preset": preset} | overrides).model_dump(
                exclude_unset=True
            )
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{first['loc'][0]}={first['input']!r}: {first['msg']}") from None
        settings = cls(**presets.defaults(asked) | asked)
        if settings.clean_share + settings.guided_share > 1:
            raise ValueError("clean_share and guided_share add up to more than 1")
        if settings.elite >= settings.population:
            raise ValueError("elite must be smaller than population")
        if settings.pretrained and settings.optimizer == "muon":
            raise ValueError(
                "optimizer='muon' rescales weights, so it cannot fine-tune pretrained ones"
            )
        if not settings.pretrained and settings.reward == "bank":
            raise ValueError("reward='bank' needs a pretrained model")
        return cls.model_construct(set(asked), **dict(settings))  # it remembers what was asked

    def overrides(self) -> dict[str, Any]:
        """The preset, and only the settings that differ from what would follow without them."""
        found: dict[str, Any] = {"preset": self.preset}
        values = self.model_dump()
        for names in (*presets.DECIDING, values):
            usual = Settings(**presets.defaults(found))
            found |= {name: values[name] for name in names if values[name] != getattr(usual, name)}
        return found

    def replace(self, **changes: Any) -> "Settings":
        """Another preset or model brings its own values, for all that was not overridden."""
        return Settings.of(**self.overrides() | changes)

    def for_child(self) -> "Settings":
        """The child as the model, with its own recipe."""
        names = ("epochs", "max_steps", "batch_size", "lr", "weight_decay")
        kept = self.model_dump(exclude={"pretrained", "learns", "optimizer", "label_smoothing"})
        if self.reward == "bank":
            del kept["reward"]
        recipe = {name: kept[f"child_{name}"] for name in names}
        return Settings.of(**kept | recipe | {"model": self.child})

    def for_loading(self) -> dict[str, Any]:
        return self.model_dump(include=LOADING)

    def schedule(self, images: int) -> tuple[int, int]:
        """The batch size and the number of steps, for this many training images."""
        fast = self.optimizer == "muon"
        # A small dataset gets small batches, or an epoch would be a step or two.
        fitting = 16 * math.ceil(math.sqrt(images) / 8) if fast else max(16, images // 3)
        size = min(self.batch_size, images, fitting)
        epochs = self.epochs or presets.usual_epochs(
            self.preset, self.model, self.pretrained, self.learns
        )
        fewest = presets.FEWEST_FAST_STEPS if fast and not self.epochs else 1
        steps = max(math.ceil(epochs * images / size), fewest)
        return size, min(steps, self.max_steps or steps)

    def key_parts(self) -> list:
        return [self.model_dump(exclude=PLACE_SETTINGS)]

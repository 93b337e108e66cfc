"""A notebook's parameters, however they arrive: typed in, or as text from papermill."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Json, ValidationError

from augkit._data.drawn import DRAWN
from augkit._data.hub import NAMED
from augkit._run.presets import THIRDS
from augkit._run.settings import LOADING, Settings

# What `quick` means in the course, where a cell should end within a minute.
SHORT = {"model": "fast", "max_steps": 500, "child_max_steps": 500, "generations": 40}
SMALL_NET = {"model": "fast-small", "child": "fast-small"}
ON_DRAWN = {"max_steps": 240, "child_max_steps": 240, "max_held_out": 1000, "seeds": 4}
ON_DRAWN_SEARCH = {"candidates": 160, "tune_steps": 12, "tune_lr": 0.2, "entropy_weight": 0.06}
ON_NAMED = {"max_train": 2000, "max_held_out": 2000, "size": 32}

# The settings that each notebook obeys, so that it can name an override that it does not.
EVERYWHERE = LOADING | {"preset", "seed", "device"}
TRAINING = "precision workers ray_address crop flip cutout"
CHILD = f"{TRAINING} " + " ".join(x for x in Settings.model_fields if x.startswith("child"))
FINAL = f"{TRAINING} seeds model pretrained learns epochs max_steps batch_size optimizer lr"
FINAL += " weight_decay label_smoothing"
REWARD = "ops scale tune_steps tune_lr"
PPO = "ppo_lr clip passes entropy_weight baseline_weight normalise_advantages round_size"
MIXING = "grid cell_probability mixed_share patch_weight"
GENETIC = "population generations active_pairs tournament crossover mutation mutations elite"
GENETIC += " fitter fitness_images"
OBEYED = {
    "01": "crop flip seeds child child_size child_images child_epochs child_max_steps",
    "03": f"{CHILD} {REWARD} seeds",
    "04": "seeds ppo_lr clip baseline_weight normalise_advantages round_size",
    "05": f"{CHILD} {FINAL} {REWARD} {PPO} reward candidates finalists rescores keep",
    "06": f"{CHILD} {MIXING} seeds",
    "07": f"{CHILD} {MIXING} {GENETIC}",
    "08": f"{FINAL} {MIXING} clean_share guided_share guided_patch_weight active_pairs",
    "09": " ".join(Settings.model_fields),
    "10": FINAL,
}


class Parameters(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    preset: str
    data: Any
    seed: int
    out: Path
    overrides: dict[str, Any] | Json[dict[str, Any]]
    drive: bool

    @classmethod
    def of(cls, notebook: Mapping[str, Any]) -> "Parameters":
        """Read a notebook's globals. Any other name given to papermill has to be a setting."""
        try:
            given = cls(**{name: notebook[name] for name in cls.model_fields})
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{first['loc'][0]}={first['input']!r}: {first['msg']}") from None
        extra = {name: notebook[name] for name in injected(notebook) - cls.model_fields.keys()}
        given.overrides = given.overrides | extra
        if Settings.of(**given.settings).stream:
            raise ValueError("the course keeps its images in memory; cap them with max_train")
        return given

    @property
    def settings(self) -> dict[str, Any]:
        short: dict[str, Any] = {}
        if self.preset == "quick":
            name = self.data if isinstance(self.data, str) else ""
            on_data: dict = SMALL_NET | ON_DRAWN | ON_DRAWN_SEARCH if name == DRAWN else {}
            short = SHORT | (ON_NAMED if name in NAMED else on_data)
        ours = {"preset": self.preset, "seed": self.seed, "ops": "all", "deliver": "none"}
        return ours | THIRDS | self.not_overridden(short) | self.overrides

    def not_overridden(self, limits: Mapping[str, Any]) -> dict[str, Any]:
        """A reader who names epochs wants them all."""
        lifted = {name.replace("epochs", "max_steps") for name in self.overrides}
        return {k: v for k, v in limits.items() if k not in lifted and k not in self.overrides}

    def unused_by(self, number: str) -> list[str]:
        return sorted(self.overrides.keys() - EVERYWHERE - set(OBEYED.get(number, "").split()))


def injected(notebook: Mapping[str, Any]) -> set[str]:
    """The names that papermill set. It only warns of a misspelt one, so we read its cell."""
    cells = [cell for cell in notebook.get("In", []) if cell.startswith("# Parameters\n")]
    nodes = ast.walk(ast.parse(cells[-1] if cells else ""))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}

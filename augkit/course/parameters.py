"""A notebook's parameters, however they arrive: typed in, or as text from papermill."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Json, ValidationError

from augkit._run.settings import Settings

COURSE_SETTINGS = {"ops": "all", "deliver": "none"}  # the paper's 16 ops, and no model to keep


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
        model = {"model": "fast"} if self.preset == "quick" else {}  # so that nothing is downloaded
        return {"preset": self.preset, "seed": self.seed} | model | COURSE_SETTINGS | self.overrides


def injected(notebook: Mapping[str, Any]) -> set[str]:
    """The names that papermill set. It only warns of a misspelt one, so we read its cell."""
    cells = [cell for cell in notebook.get("In", []) if cell.startswith("# Parameters\n")]
    nodes = ast.walk(ast.parse(cells[-1] if cells else ""))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}

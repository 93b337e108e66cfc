"""Run the course through papermill, or copy it for a reader."""

import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from augkit._run.folders import locked
from augkit._run.preparing import prepare
from augkit._run.settings import Settings
from augkit._util.files import bundled, replacing, write_text
from augkit._util.keys import code_key, key_of
from augkit.course.report import write_course_report


class ThisPython(AsyncKernelManager):
    """Starts the running interpreter, whatever kernels are installed, or none."""

    @property
    def kernel_spec(self) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=[*command, "--log-level=ERROR"], language="python")


def notebooks() -> list[Path]:
    return sorted(bundled("notebooks").glob("[0-9][0-9]-*.ipynb"))


def reproduce(
    out: str | Path,
    data: str | Path = "signs-drawn",
    only: Sequence[str | int] | str | int | None = None,
    **settings: Any,
) -> Path:
    """Run the notebooks, or those numbered in `only`, and return the path of report.html.

    Called again, it skips the notebooks that finished with the same inputs.
    """
    out, wanted, checked = Path(out).expanduser(), chosen(only), Settings.of(**settings)
    if not isinstance(data, str | Path):
        raise ValueError("notebooks take `data` as a name or a path; save arrays as an .npz")
    if (out / "run.json").exists():
        raise ValueError(f"{out} holds another command's run; choose another folder")
    overrides = checked.model_dump(mode="json", include=settings.keys() - {"preset", "seed"})
    parameters = {"preset": checked.preset, "data": str(data), "seed": checked.seed}
    parameters |= {"out": str(out), "overrides": overrides}
    loaded = prepare(data, **settings).data  # bad data is refused before any kernel starts
    inputs = key_of(parameters | {"out": None}, loaded, code_key())

    with locked(out):
        for notebook in wanted:
            run_once(notebook, out, parameters, inputs)
        done = [executed(out, path) for path in notebooks() if is_done(path, out, inputs)]
        missing = [path.stem for path in notebooks() if executed(out, path) not in done]
        about = {"data": loaded.name, "settings": checked, "overrides": overrides}
        return write_course_report(out, done, missing=missing, **about)


def chosen(only: Sequence[str | int] | str | int | None) -> list[Path]:
    known = {path.name[:2]: path for path in notebooks()}
    if only is None:
        return list(known.values())
    numbers = {str(n).zfill(2) for n in ([only] if isinstance(only, str | int) else only)}
    if unknown := sorted(numbers - known.keys()):
        raise ValueError(f"there is no notebook {unknown[0]}; there are {', '.join(known)}")
    return [known[number] for number in sorted(numbers)]


def executed(out: Path, notebook: Path) -> Path:
    return out / "executed" / notebook.name


def stamp(notebook: Path, out: Path, inputs: str) -> str:
    """Changes with a notebook's cells, its inputs, its result, and what earlier ones hand on."""
    number, cells = notebook.name[:2], nbformat.read(notebook, 4).cells
    handed_on = [*out.glob("[0-9][0-9]/*policy.json"), *out.glob("[0-9][0-9]/guide.json")]
    files = [path for path in sorted(handed_on) if path.parent.name < number]
    files += out.glob(f"{number}/result.json")
    texts = [path.read_text(encoding="utf-8") for path in files]
    return key_of(inputs, [cell.source for cell in cells], texts)


def is_done(notebook: Path, out: Path, inputs: str) -> bool:
    mark = out / notebook.name[:2] / ".done"
    present = mark.exists() and executed(out, notebook).exists()
    return present and mark.read_text(encoding="utf-8") == stamp(notebook, out, inputs)


def run_once(notebook: Path, out: Path, parameters: dict[str, Any], inputs: str) -> None:
    if is_done(notebook, out, inputs):
        print(f"{notebook.stem}: reusing the finished run", flush=True)
        return
    print(f"{notebook.stem}: running", flush=True)
    mark, start = out / notebook.name[:2] / ".done", time.monotonic()
    mark.unlink(missing_ok=True)
    execute(notebook, executed(out, notebook), parameters)
    write_text(mark, stamp(notebook, out, inputs))
    print(f"{notebook.stem}: done in {time.monotonic() - start:.0f} s", flush=True)


def execute(notebook: Path, target: Path, parameters: dict[str, Any]) -> None:
    """Run one notebook into `target`. A failure is a ValueError that names the cell."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        papermill.execute_notebook(
            nbformat.read(notebook, 4),
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill fills in braces
            parameters,
            progress_bar=False,
            kernel_manager_class=ThisPython,
            store_widget_state=False,
        )
    except papermill.PapermillExecutionError as error:
        raise failure(target, f"{error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise failure(target, "the kernel died, perhaps for lack of memory") from None


def failure(target: Path, cause: str) -> ValueError:
    code = [cell for cell in nbformat.read(target, 4).cells if cell.cell_type == "code"]
    started = [cell for cell in code if cell.metadata.papermill.start_time]
    line = started[-1].source.partition("\n")[0]
    return ValueError(
        f"notebook {target.stem} failed in cell [{len(started)}], which starts `{line}`: {cause}\n"
        f"Its output is in {target}. The same command carries on from there."
    )


def copy_course(out: str | Path) -> str:
    """Copy the notebooks that `out` lacks. One that is there may hold edits, so it stays."""
    out = Path(out).expanduser()
    out.mkdir(parents=True, exist_ok=True)
    new = [path for path in notebooks() if not (out / path.name).exists()]
    for path in new:
        with replacing(out / path.name) as partial:
            shutil.copyfile(path, partial)
    kept = len(notebooks()) - len(new)
    return (
        f"Copied {len(new)} notebook{'s' * (len(new) != 1)} to {out}"
        + (f", and left the {kept} already there unchanged" if kept else "")
        + f'. Open them with: jupyter lab "{out}"'
    )

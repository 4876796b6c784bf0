"""Runs an experiment by its name, for Python and for the command line."""

import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from posable.core.errors import PosableError, first_problem
from posable.evaluate.experiments import EXPERIMENTS, AnyModel

if TYPE_CHECKING:
    import torch

    from posable.core.model import Model
    from posable.evaluate.report import Report


def run_evaluation(
    name: str, model: AnyModel = None, *, figure: str | os.PathLike[str] | None = None, **options: Any
) -> list[dict[str, str | int | float | None]]:
    """Run one experiment of `posable eval`, and return the rows that its `--json` prints.

    `name` is quality, identity, layout, spectrum, transformer, drag or inversion, and the options are that command's,
    with underscores. Each model may be a `Model` or anything that `load` opens. `figure` names a new PNG file to draw.
    """
    from posable.evaluate.figures import write_figure

    path = None if figure is None else checked_figure(Path(figure).expanduser())
    report = report_of(name, model, **options)
    if path:
        write_figure(report.draw(), path)
    return report.flat_rows()


def report_of(
    name: str, model: AnyModel, *, device: "str | torch.device | None" = None, precision: str = "auto", **options: Any
) -> "Report":
    """Check the options, load the model and run the experiment. A `Model` stays on its device, in its precision."""
    from posable.core.model import Model
    from posable.loading import load

    def loaded(source: AnyModel) -> "Model":
        return source if isinstance(source, Model) else load(source, device=device, precision=precision)

    if name not in EXPERIMENTS:
        raise PosableError(f"There is no evaluation {name!r}. Choose from: {', '.join(EXPERIMENTS)}.")
    checked = {option: _checked(name, option, value) for option, value in options.items() if value is not None}
    return EXPERIMENTS[name](loaded(model), loaded, **checked)


def options_of(name: str) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(EXPERIMENTS[name]).parameters
    return {option: each for option, each in parameters.items() if each.kind != each.POSITIONAL_ONLY}


def checked_figure(path: Path) -> Path:
    """Refuse a figure's path now, before the work, if it could not be used."""
    if path.exists() or path.suffix.lower() != ".png":
        raise PosableError(f"--figure needs a new file that ends in .png, which {path} is not.")
    return path


def _checked(name: str, option: str, value: object) -> object:
    known = options_of(name)
    if option not in known:
        raise PosableError(f"{name} has no option {option!r}. It takes: {', '.join(known)}.")
    try:
        return TypeAdapter(known[option].annotation).validate_python(value)
    except ValidationError as error:
        raise PosableError(f"--{option.replace('_', '-')}: {first_problem(error)}.") from error

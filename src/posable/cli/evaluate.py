"""The `posable eval` commands, one for each experiment, which print a report and draw its figure."""

import inspect
import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from posable.cli.arguments import Device, Json, ModelSource, Precision
from posable.core.errors import PosableError
from posable.core.outputs import check_output
from posable.core.terminal import say, say_line
from posable.evaluate.api import checked_figure, options_of, report_of
from posable.evaluate.experiments import EXPERIMENTS

FigureFile = Annotated[
    Path | None, typer.Option(help="A new PNG file to draw. Default: posable-eval-COMMAND.png; none with --json.")
]
# The types that the command line parses in place of those that it cannot. `Any` is a model.
_PARSED_AS: dict[object, object] = {Any: str | None, Sequence[Any]: list[str], Sequence[str]: list[str]}


def _command(name: str) -> Callable[..., None]:
    def command(
        model: ModelSource = None,
        *,
        figure: FigureFile = None,
        as_json: Json = False,
        device: Device = None,
        precision: Precision = "auto",
        **options: Any,
    ) -> None:
        from posable.evaluate.figures import write_figure

        figure = figure and checked_figure(figure)
        report = report_of(name, model, device=device, precision=precision, **options)
        say(json.dumps(report.flat_rows()) if as_json else report.text())
        if figure or not as_json:
            path = figure or _default_figure_path(name)
            write_figure(report.draw(), path)
            say_line(f"drew {path}", error=as_json)

    model, *shared, _ = inspect.signature(command).parameters.values()
    own = map(_for_typer, options_of(name).values())
    command.__signature__ = inspect.Signature([model, *own, *shared])  # type: ignore[attr-defined]
    command.__annotations__ = {}  # Typer would prefer these to the signature's
    return command


def _for_typer(option: inspect.Parameter) -> inspect.Parameter:
    kind, field = get_args(option.annotation)
    declaration = typer.Option(help=field.description, metavar="MODEL" if kind in (Any, Sequence[Any]) else None)
    return option.replace(kind=option.KEYWORD_ONLY, annotation=Annotated[_PARSED_AS.get(kind, kind), declaration])


def _default_figure_path(command: str) -> Path:
    """Return posable-eval-COMMAND.png, or the first numbered name after it that would replace no file of the user's."""
    from posable.data.own_pictures import CHART_PREFIX

    path = Path(f"{CHART_PREFIX}{command}.png")
    numbers = itertools.count(2)
    while True:
        try:
            check_output(path)
            return path
        except PosableError:
            path = Path(f"{CHART_PREFIX}{command}-{next(numbers)}.png")


evaluate = typer.Typer(help="Run the papers' experiments on any model.", rich_markup_mode=None)
for _name, _experiment in EXPERIMENTS.items():
    evaluate.command(_name, help=_experiment.__doc__)(_command(_name))

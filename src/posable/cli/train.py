"""The `posable train` command, and how all three trainers' commands are derived from their options."""

import inspect
import json
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from posable.core.files import MODEL_NAME
from posable.core.terminal import say, say_line
from posable.training.options import CallOptions, OnCommandLine, TrainOptions

if TYPE_CHECKING:
    from posable.training.api import Plan

Command = Callable[..., None]

_DRY_RUN = inspect.Parameter(
    "dry_run",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool, typer.Option("--dry-run", help="Print the resolved settings and the stages' budgets, and write nothing.")
    ],
)


def with_options(kind: type[CallOptions]) -> Callable[[Command], Command]:
    """Give a command `--dry-run` and one parameter for each field of `kind`. An option that is left out is None."""

    def decorate(command: Command) -> Command:
        fields = sorted(kind.model_fields.items(), key=lambda item: not item[1].is_required())
        parameters = [_parameter(name, field) for name, field in fields if not _look_of(field).is_absent]
        command.__signature__ = inspect.Signature([*parameters, _DRY_RUN])  # type: ignore[attr-defined]
        command.__annotations__ = {}  # Typer would prefer these to the signature's
        return command

    return decorate


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    look = _look_of(field)
    if look.is_argument:
        declaration = typer.Argument(help=field.description, show_default=False)
    else:
        flags = [look.flag] if look.flag else []
        declaration = typer.Option(*flags, help=field.description, metavar=look.metavar, show_default=False)
    is_required = field.is_required() and type(None) not in get_args(field.annotation)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if is_required else None,
        annotation=Annotated[_parsed_type(field.annotation) | None, declaration],
    )


def _look_of(field: FieldInfo) -> OnCommandLine:
    return next((each for each in field.metadata if isinstance(each, OnCommandLine)), OnCommandLine())


def _parsed_type(annotation: Any) -> Any:
    """Return the plain type that the command line parses for an annotation. The options class then validates it."""
    if get_origin(annotation) is Sequence:
        return list[str]
    if get_origin(annotation) is Literal:
        return type(get_args(annotation)[0])
    return _parsed_type(get_args(annotation)[0]) if get_args(annotation) else annotation


@with_options(TrainOptions)
def train(dry_run: bool, **options: Any) -> None:
    """Train a generator on your pictures, and then its latent transformer and its encoder for photos."""
    from posable.training import api

    if dry_run:
        say_plan(api.plan_training(**options))
    else:
        api.train(**options)
        say_where(options["out"])


def say_plan(plan: "Plan") -> None:
    """Print a dry run's settings, and then each stage's budget."""
    say(json.dumps(plan.settings, indent=2))
    for stage, budget in plan.budgets.items():
        limits = [f"{budget.minutes:g} minutes" if budget.minutes else "", f"{budget.steps} steps" * bool(budget.steps)]
        say(f"{stage}: {' or '.join(filter(None, limits))}")
    for warning in plan.warnings:
        say(warning)
    say(f"This would {'resume the' if plan.is_resumed else 'start a new'} run. Nothing was written.")


def say_where(out: str) -> None:
    """Print where the model is, once for all ranks."""
    from posable.training.distributed import is_rank0

    if is_rank0():
        say_line(f"The model is {Path(out) / MODEL_NAME}. Pose it with: posable edit {shlex.quote(out)}")

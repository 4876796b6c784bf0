"""Every option of the three trainers, declared once.

The Python keywords (`with_keywords`), the command line (cli/train.py) and the stored settings (config.py) all derive
from these classes. This module imports no torch, so that `posable --help` is quick.
"""

import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, ParamSpec, TypeVar, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from posable.core.errors import PosableError, first_problem
from posable.training.budget import Budget
from posable.training.callbacks.events import Callback, CancelToken

if TYPE_CHECKING:
    import torch

    Device = str | torch.device
else:
    Device = Annotated[str, BeforeValidator(str)]

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options", bound=BaseModel)
Result = TypeVar("Result")

AnyPath = str | os.PathLike[str]
Fit = Literal["crop", "pad", "subject"]  # as in data.survey, which is slow to import
Flow = Literal["dis", "raft"]
Inputs = Literal["grid", "subsets"]

SIDES = (32, 64, 128, 256, 512, 1024)  # that a model's longer side can have

_OUT = "The run folder. Give the same one again to resume."
_SOURCE = "A posable, StyleGAN or LC-GAN file, a run folder, a zip, or an https:// or hf:// address. It is only read."


@dataclass(frozen=True)
class OnCommandLine:
    """Says how an option looks on the command line, where that differs from `--its-name VALUE`."""

    flag: str | None = None
    metavar: str | None = None
    is_argument: bool = False
    is_absent: bool = False


def size_of(resolution: int | str) -> tuple[int, int]:
    """Return the width and the height of a resolution such as 128 or "64x128"."""
    width, _, height = str(resolution).lower().partition("x")
    return int(width), int(height or width)


def resolution_of(size: tuple[int, int]) -> int | str:
    """Return a square's side, or a text such as "64x128"."""
    return size[0] if size[0] == size[1] else f"{size[0]}x{size[1]}"


def _canonical_resolution(given: object) -> int | str:
    if re.fullmatch(r"[0-9]{1,4}([xX][0-9]{1,4})?", str(given)):
        shorter, longer = sorted(size := size_of(str(given)))
        if longer in SIDES and shorter >= SIDES[0] and shorter % (longer // 4) == 0:
            return resolution_of(size)
    raise ValueError(
        "give 32, 64, ... 1024, or WIDTHxHEIGHT such as 64x128, whose shorter side is at least 32 and is one, two or "
        "three quarters of the longer"
    )


Resolution = Annotated[str | int, BeforeValidator(_canonical_resolution)]


def _canonical_losses(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))


class Choices(BaseModel, frozen=True):
    """The options that define a run. Its settings file stores them, and resuming may not change them."""

    seed: int = Field(default=0, ge=0, lt=2**32, description="The seed of all random numbers. Default: 0.")


class GeneratorChoices(Choices, frozen=True):
    preset: str | None = Field(
        default=None,
        description="The recipe and its size, such as quick (default), quick-stylegan2, quick-eigengan, "
        "scratch, paper-256, paper-512, paper-1024 or debug. "
        "With --from, the default is the one that suits the model.",
    )
    schedule: str | None = Field(default=None, description="For the paper presets: ffhq (default), celeba-hq or afhq.")
    resolution: Resolution | None = Field(
        default=None,
        description="32, 64, ... 1024 for a square, or WIDTHxHEIGHT such as 64x128. Default for quick: fitted to the "
        "time, in the shape of your pictures.",
    )
    fit: Fit = Field(
        default="crop",
        description="Frame the pictures: crop (default) to the centre, pad with white, or crop each to the "
        "subject that they have in common (subject).",
    )
    mirror: bool = Field(
        default=False, description="Also train on left-right flips. Default: off, or as the --from model."
    )
    augment: bool | None = Field(
        default=None, description="Augment what the discriminator sees. Default: on for small sets."
    )
    without: Annotated[Sequence[str], AfterValidator(_canonical_losses), OnCommandLine(metavar="LOSS")] = Field(
        default=(),
        description="Leave out a loss: alignment or color-histogram for quick, contrast or spectral for the paper's "
        "presets. Repeatable.",
    )


class TransformerChoices(Choices, frozen=True):
    preset: str = Field(default="quick", description="quick (default), paper or debug.")
    flow: Flow = Field(default="dis", description="The optical flow: dis (default), or raft, which is downloaded.")
    inputs: Inputs | None = Field(
        default=None, description="Where the flow is read: on a grid (default for paper), or at random subsets."
    )
    features: bool = Field(default=True, description="Show the transformer the generator's features. Default: on.")
    position_embeddings: bool = Field(default=True, description="Tell the latent's rows apart. Default: on.")


class EncoderChoices(Choices, frozen=True):
    preset: str = Field(default="quick", description="quick (default) or debug.")
    mirror: bool = Field(
        default=False, description="Also train on left-right flips of the real pictures. Default: off."
    )


class CallOptions(Budget, frozen=True, arbitrary_types_allowed=True):
    """The options that all trainers share, and that may differ each time a run is resumed."""

    device: Device | None = Field(default=None, description="cpu, cuda, cuda:N or mps. Default: the best one present.")
    callbacks: Annotated[Sequence[Callback] | None, OnCommandLine(is_absent=True)] = Field(
        default=None, description="Functions that are called with each training event. Default: the terminal's display."
    )
    cancel: Annotated[CancelToken | None, OnCommandLine(is_absent=True)] = Field(
        default=None, description="A threading.Event or the like. Once it is set, the run saves and stops."
    )

    @property
    def budget(self) -> Budget | None:
        """The budget that was asked for, or None if neither minutes nor steps were given."""
        return Budget(minutes=self.minutes, steps=self.steps) if self.minutes or self.steps else None


class TrainOptions(CallOptions, GeneratorChoices, frozen=True):
    """The options of `posable train`."""

    data: Annotated[AnyPath, OnCommandLine(is_argument=True)] = Field(
        kw_only=False, description="A folder of pictures and videos, at any depth, or a zip, a tar or a video."
    )
    out: AnyPath = Field(kw_only=False, description=_OUT)
    only_generator: Annotated[bool, OnCommandLine("--only-generator")] = Field(
        default=False, description="Stop before the transformer and the encoder."
    )
    from_model: Annotated[AnyPath | None, OnCommandLine("--from", "MODEL")] = Field(
        default=None, description="Start from this LC-GAN, StyleGAN2 or MobileStyleGAN."
    )
    license: str | None = Field(default=None, description="The licence to record in the model file.")
    credit: str | None = Field(default=None, description="Whom to credit, in the model file.")
    compile: bool = Field(default=False, description="On CUDA: use torch.compile, which takes minutes at the start.")


class AddNetworkOptions(CallOptions, frozen=True):
    """The options of a trainer that adds a network to an existing model, in a run folder of its own."""

    model: Annotated[AnyPath | None, OnCommandLine(is_argument=True)] = Field(
        kw_only=False, description=f"{_SOURCE} Default: the bundled cats."
    )
    out: AnyPath = Field(kw_only=False, description=_OUT)

    @property
    def pictures(self) -> AnyPath | None:
        """The real pictures to learn from, if the trainer takes any and they were given."""
        return None


class TrainTransformerOptions(AddNetworkOptions, TransformerChoices, frozen=True):
    """The options of `posable train-transformer`."""


class TrainEncoderOptions(AddNetworkOptions, EncoderChoices, frozen=True):
    """The options of `posable train-encoder`."""

    data: AnyPath | None = Field(
        default=None, description="Real pictures or videos, framed like the model's, to learn from too."
    )

    @property
    def pictures(self) -> AnyPath | None:
        return self.data


def given_choices(options: BaseModel, kind: type[Choices]) -> dict[str, Any]:
    """Return those options of the class `kind` that the caller gave, by name."""
    return {name: getattr(options, name) for name in kind.model_fields if name in options.model_fields_set}


def parse_options(kind: type[Options], values: dict[str, Any]) -> Options:
    """Validate options. A value of None counts as not given, so a resumed run keeps what it began with."""
    given = {
        name: value for name, value in values.items() if value is not None or kind.model_fields[name].is_required()
    }
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise PosableError(f"--{first_problem(error)}.") from error


def with_keywords(
    kind: Callable[Keywords, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Keywords, Result]]:
    """Turn a function of one options object into a function whose parameters are that class's fields.

    Type checkers read the parameters from the class, and `help()` shows each with its type and description.
    """
    options_class = cast(type[Options], kind)
    fields = sorted(options_class.model_fields.items(), key=lambda item: not item[1].is_required())
    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=field.annotation)
        if field.is_required()
        else inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.annotation)
        for name, field in fields
    ]

    def decorate(function: Callable[[Options], Result]) -> Callable[Keywords, Result]:
        signature = inspect.signature(function).replace(parameters=parameters)

        @functools.wraps(function)
        def call(*args: Keywords.args, **kwargs: Keywords.kwargs) -> Result:
            return function(parse_options(options_class, signature.bind(*args, **kwargs).arguments))

        described = "".join(f"\n    {name}: {field.description}" for name, field in fields)
        call.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:{described}"
        call.__annotations__ = {each.name: each.annotation for each in parameters}
        call.__annotations__["return"] = signature.return_annotation
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate

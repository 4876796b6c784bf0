"""What a model file says about itself, beside its weights."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, JsonValue

from posable.core.errors import check_text

MAX_TITLE = 60
Title = Annotated[str, Field(max_length=MAX_TITLE)]


class TrainingRecord(BaseModel, frozen=True):
    """The summary of one training run."""

    data: str  # the file's or folder's name, never its path
    pictures: int
    preset: str
    steps: int
    minutes: float
    settings: dict[str, JsonValue]


class Origin(BaseModel, frozen=True):
    """The file of another project that a model was imported from."""

    format: str
    file: str  # its name, never its path
    assumptions: tuple[str, ...] = ()


class Card(BaseModel, frozen=True):
    """A model's licence, credit and history."""

    license: str = ""
    credit: str = ""
    training: tuple[TrainingRecord, ...] = ()  # oldest first; `--from` adds one
    balanced: tuple[float, ...] = ()  # the strength of each `posable balance`
    transformer: TrainingRecord | None = None
    encoder: TrainingRecord | None = None
    origin: Origin | None = None
    slider_titles: dict[str, Title] = {}  # by the sliders' names

    def of_generator(self) -> Self:
        """Return the card without the additions that would not suit the generator after more training."""
        return self.model_copy(update={"transformer": None, "encoder": None, "slider_titles": {}, "balanced": ()})

    def with_terms(self, license: str | None, credit: str | None) -> Self:
        """Return the card with this licence and credit. None keeps the present one."""
        terms = {"license": license, "credit": credit}
        for name, text in terms.items():
            check_text(text or "", f"The {name}")
        return self.model_copy(update={name: text for name, text in terms.items() if text is not None})

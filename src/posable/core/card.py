"""What a model file says about itself, beside its weights."""

from typing import Self

from pydantic import BaseModel, JsonValue


class TrainingRecord(BaseModel, frozen=True):
    """One run of training."""

    data: str  # the file's or folder's name, never its path
    pictures: int
    preset: str
    steps: int
    minutes: float
    settings: dict[str, JsonValue]


class Origin(BaseModel, frozen=True):
    """The file of another project that a model was read from."""

    format: str
    file: str  # its name, never its path
    assumptions: tuple[str, ...] = ()


class Card(BaseModel, frozen=True):
    license: str = ""
    credit: str = ""
    training: tuple[TrainingRecord, ...] = ()  # oldest first; `--from` adds one
    transformer: TrainingRecord | None = None
    encoder: TrainingRecord | None = None
    origin: Origin | None = None

    def of_generator(self) -> Self:
        """Without the networks that were added to it."""
        return self.model_copy(update={"transformer": None, "encoder": None})

    def with_terms(self, license: str | None, credit: str | None) -> Self:
        """None keeps what is there."""
        terms = {"license": license, "credit": credit}
        return self.model_copy(update={name: text for name, text in terms.items() if text is not None})

"""What a model file says about itself, beside its weights."""

from pydantic import BaseModel, JsonValue


class TrainingRecord(BaseModel, frozen=True):
    """One run of `posable train`."""

    data: str  # the file's or folder's name, never its path
    pictures: int
    preset: str
    steps: int
    minutes: float
    settings: dict[str, JsonValue]


class Card(BaseModel, frozen=True):
    license: str = ""
    credit: str = ""
    training: tuple[TrainingRecord, ...] = ()  # oldest first; `--from` adds one

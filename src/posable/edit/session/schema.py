"""The JSON part of a saved session. Arrays, photos and weights are named by the SHA-256 of their file."""

from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from posable.analysis.sliders import Source
from posable.core.card import Title
from posable.core.generator import Kind
from posable.core.model import SEED_COUNT
from posable.edit.photo.inversion import StageName
from posable.edit.session.history import DEPTH, MOST_FITS
from posable.edit.session.session import MAX_KEYFRAMES
from posable.edit.state import MAX_LAYERS

FORMAT = "posable-session"
VERSION = 1

Blob = Annotated[str, Field(pattern=r"^[0-9a-f]{64}\.(npy|png|safetensors)$")]
Index = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=SEED_COUNT)]
Turn = tuple[Kind, str, FiniteFloat]


class Stamp(BaseModel):
    format: str
    version: int


class FitRecord(BaseModel):
    photo: Blob
    original: str | None  # the SHA-256 of the user's own file
    crop: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    latent: Blob
    weights: Blob | None
    stage: StageName
    mismatch: FiniteFloat


class LayerRecord(BaseModel):
    mask: Blob
    anchor: Blob
    before: Blob
    after: Blob
    pulled: Blob | None
    turned: list[Turn]


class EditRecord(BaseModel):
    action: Title
    latent: Blob
    seeded: Blob
    seeds: tuple[Seed | None, Seed | None, FiniteFloat, Index | None]
    turned: list[Turn]
    pulled: Blob | None
    layers: Annotated[list[LayerRecord], Field(max_length=MAX_LAYERS)]
    fit: Index | None


class SessionRecord(Stamp):
    model: str  # the SHA-256 of the generator's weights
    sliders: Source
    seed: Seed
    seeds_drawn: Index
    titles: dict[str, Title]
    mask: Blob | None
    fits: Annotated[list[FitRecord], Field(max_length=MOST_FITS + 1)]
    steps: Annotated[list[EditRecord], Field(min_length=1, max_length=DEPTH + 1)]
    position: Index
    keyframes: Annotated[list[EditRecord], Field(max_length=MAX_KEYFRAMES)]

"""The JSON record of a saved session. It names arrays, photos and weights by the SHA-256 of their file."""

from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from posable.core.card import Title
from posable.core.generator import Kind
from posable.core.model import SEED_COUNT
from posable.edit.keyframes import MAX_KEYFRAMES, MAX_SECONDS, Easing
from posable.edit.points import MAX_POINTS
from posable.edit.session.model_reference import ModelReference
from posable.edit.state import MAX_LAYERS
from posable.photo.inversion import MAX_SUBJECTS, StageName
from posable.pose.sliders import Origin, Source

FORMAT = "posable-session"
VERSION = 5
RECORD_NAME = "session.json"

Blob = Annotated[str, Field(pattern=r"^[0-9a-f]{64}\.(npy|png|safetensors)$")]
Index = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=SEED_COUNT)]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
SliderValue = tuple[Kind, str, FiniteFloat]
Point = tuple[FiniteFloat, FiniteFloat]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Stamp(BaseModel):
    """The fields that every version of the record has."""

    format: str
    version: int


class SubjectRecord(BaseModel):
    weights: Blob
    box: Box  # what they cover, normalised as points in the crop


class InversionRecord(BaseModel):
    photo: Blob
    original: str | None  # the SHA-256 of the user's own file
    crop: Box
    latent: Blob
    weights: Blob | None
    stage: StageName
    mismatch: FiniteFloat
    subject: SubjectRecord | None = None
    angle: FiniteFloat = 0
    head: SubjectRecord | None = None
    found: Annotated[list[tuple[Box, FiniteFloat]], Field(max_length=MAX_SUBJECTS)] = []


class MaskRecord(BaseModel):
    inversion: Index | None  # None for the mask on generated pictures
    area: Blob


class MarksRecord(BaseModel):
    pins: Annotated[tuple[Point, ...], Field(max_length=MAX_POINTS)]
    arrows: Annotated[tuple[tuple[Point, Point], ...], Field(max_length=MAX_POINTS)]
    mask: Blob | None


class MarkHistoryRecord(BaseModel):
    step: Index
    states: list[MarksRecord]
    position: Index


class LayerRecord(BaseModel):
    mask: Blob
    anchor: Blob
    before: Blob
    after: Blob
    drag_offset: Blob | None
    slider_values: list[SliderValue]
    anchor_field: Blob | None = None
    field_before: Blob | None = None
    field_after: Blob | None = None


class EditRecord(BaseModel):
    action: Title
    latent: Blob
    seeded: Blob
    origin: Blob | None
    seeds: tuple[Seed | None, Seed | None, FiniteFloat, Index | None]
    slider_values: list[SliderValue]
    drag_offset: Blob | None
    layers: Annotated[list[LayerRecord], Field(max_length=MAX_LAYERS)]
    inversion: Index | None
    subject: SubjectRecord | None = None  # as the user corrected it
    pose_field: Blob | None = None
    others: Annotated[list["EditRecord"], Field(max_length=MAX_SUBJECTS)] = []


class KeyframeRecord(BaseModel):
    edit: EditRecord
    time: Seconds | None
    easing: Easing
    hold: Seconds
    only: tuple[Title, ...]


class SliderRecord(BaseModel):
    title: Title
    kind: Kind
    direction: Blob
    origin: Origin
    ends: tuple[FiniteFloat, FiniteFloat] | None = None
    pose_field: Blob | None = None


class ControlRecord(BaseModel):
    name: Title
    direction: Blob
    ends: tuple[FiniteFloat, FiniteFloat]


class SessionRecord(Stamp):
    model: ModelReference
    sliders: Source
    seed: Seed
    seeds_drawn: Index
    titles: dict[str, Title]
    inputs: list[str]
    inversions: list[InversionRecord]
    masks: list[MaskRecord]
    steps: Annotated[list[EditRecord], Field(min_length=1)]
    position: Index
    keyframes: Annotated[list[KeyframeRecord], Field(max_length=MAX_KEYFRAMES)]
    marks: list[MarkHistoryRecord] = []
    added_sliders: list[SliderRecord] = []
    controls: list[ControlRecord] = []  # those that have been moved

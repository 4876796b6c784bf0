"""What the server sends to the page: replies on the WebSocket, and the bodies of HTTP responses."""

from typing import Literal

from pydantic import BaseModel

from posable.core.generator import Kind
from posable.core.sizes import Point, Size
from posable.edit.keyframes import Easing
from posable.edit.session.marks import Arrow
from posable.web.protocol.commands import Box
from posable.web.training.job import Survey


class _Message(BaseModel, json_schema_serialization_defaults_required=True):
    """Every field is sent, so the page's types mark none as optional."""


class SliderInfo(_Message):
    """One slider of the model. `effect` is how much it changes the picture, relative to the strongest slider.

    Beyond its `ends` the picture would break. One that `is_named` has a known meaning, as every control has.
    """

    name: str
    kind: Kind
    effect: float
    ends: tuple[float, float]
    is_named: bool
    is_control: bool


class ModelInfo(_Message):
    """The facts about a tab's model that the page builds its controls from. `sliders` are the model's own.

    `angle_ranges` has the least and the greatest yaw, pitch and roll. Both are 0 for a motion that the model lacks.
    """

    key: str
    title: str
    size: Size
    classes: int
    credit: str
    license: str
    assumptions: list[str]
    has_transformer: bool
    angle_ranges: dict[str, tuple[float, float]]
    sliders: list[SliderInfo]


class UploadLimits(_Message):
    """The largest upload of each kind, in bytes."""

    photo: int
    pictures: int
    session: int
    model: int
    data: int
    sliders: int


class Preparing(_Message):
    """Says that the tab's model is being measured, which is done once, and how far that has come, from 0 to 1."""

    type: Literal["preparing"] = "preparing"
    progress: float


class Hello(_Message):
    """Says that the tab's work is open. `problems` says why the work that was asked for could not be opened."""

    type: Literal["hello"] = "hello"
    work: str
    model: ModelInfo
    problems: list[str]
    limits: UploadLimits
    has_mp4: bool
    key_zoom_rate: float
    max_zoom: float
    max_title: int


class Layout(_Message):
    """The picture's full size, the size at which the stage shows it, and the id of its photo, if it has one."""

    size: Size
    shown: Size
    photo: str | None


class Fit(_Message):
    """How the model was fitted to the open photo."""

    id: str
    crop: Box
    angle: float  # by which the crop is turned about its centre, in degrees anticlockwise
    others: list[tuple[Box, float]]  # the crops and angles of the photo's other subjects
    stage: str
    is_poor: bool


class Subject(_Message):
    """The subject of the open photo. Its `id` changes with each step, as a drag moves it."""

    id: str
    is_corrected: bool


class History(_Message):
    """What each step did, from the oldest, and the index of the current step."""

    steps: list[str]
    position: int
    can_undo: bool
    can_redo: bool


class Sampling(_Message):
    """The truncation and the class that seeds are drawn with."""

    truncation: float
    label: int | None


class Key(_Message):
    """One keyframe. A new `id` tells the page to fetch its picture again. `only` has names of sliders and angles."""

    id: str
    time: float
    easing: Easing
    hold: float
    only: list[str]


class State(_Message):
    """Everything on the page that seldom changes. A new id tells the page to fetch that small picture again."""

    layout: Layout
    fit: Fit | None
    mask: str | None
    subject: Subject | None
    pins: list[Point]
    arrows: list[Arrow]
    history: History
    keyframes: list[Key]
    seconds: float
    sampling: Sampling
    added_sliders: list[SliderInfo]
    titles: dict[str, str]


class Motion(_Message):
    """How a held picture, which was solved for `target`, is expected to move as the pointer goes on from there.

    A grid of `size` covers `box`. `cells` is the Base64 of five little-endian 16-bit numbers for each cell, row by row,
    in which `one` stands for 1: the cell's move (x, y) for a move of the pointer along x, the same along y, and how
    free it is to change. A move of more than `reach` pixels would fold the picture.
    """

    number: int
    target: Point
    reach: float
    box: Box
    size: Size
    one: int
    cells: str


class DragStatus(_Message):
    """Where a drag's points are now, how they scaled and turned, and the worst miss of a point and of a pin."""

    points: list[Point]
    worst_error: float
    worst_pin_drift: float
    scale: float
    angle: float
    has_moved: bool
    ended: bool
    motion: Motion | None


class Job(_Message):
    """A photo fit, an export or the making of a slider that is running. `progress` goes from 0 to 1."""

    id: str
    title: str
    progress: float
    frames: int = 0  # how many an animation has drawn; the page may fetch the newest


class Download(_Message):
    """A finished export, which the page fetches once. `omitted` says what a session file leaves out."""

    id: str
    name: str
    omitted: str | None
    warning: str | None


class Frame(_Message):
    """The editor's state after a command, or after one step of a drag or job.

    If the picture has changed, it arrives just before the frame as a binary message, in JPEG if `is_lossy`, or PNG.
    `state` is null while it is unchanged. `handled` counts the commands that were carried out on this connection,
    `busy` says that more frames will follow unasked, and `error` says why the last command was refused.
    `poor_fit` is the warning about a fit that has just ended, and `warning` any other.
    """

    type: Literal["frame"] = "frame"
    handled: int = 0
    busy: bool
    is_sketch: bool
    is_lossy: bool
    angles: dict[str, float]
    slider_values: dict[str, float]
    drag: DragStatus | None
    state: State | None
    jobs: list[Job]
    downloads: list[Download]
    error: str | None
    poor_fit: str | None
    warning: str | None


class SaveStatus(_Message):
    """The outcome of an attempt to write the work to disk.

    `covers` counts the commands on this connection whose results are safe, and `problem` says why the attempt
    failed. `exists` is false for new work that has not been changed, as that is never written.
    """

    type: Literal["save_status"] = "save_status"
    covers: int
    exists: bool
    problem: str | None


Reply = Preparing | Hello | Frame | SaveStatus


class LibraryModel(_Message):
    """A model that work can be begun on. `bytes` and `time` are those of its copy in the work folder, if any."""

    key: str
    title: str
    bytes: int | None
    time: float | None
    needed_by: int


class LibraryWork(_Message):
    """One piece of kept work. `time` is when it was last saved, in seconds since 1970."""

    id: str
    title: str
    time: float
    bytes: int


class Library(_Message):
    """The models and the kept work, with the room that each takes on disk."""

    models: list[LibraryModel]
    work: list[LibraryWork]


RunState = Literal["new", "training", "stopping", "stopped", "finished"]


class Run(_Message):
    """One training run. `sampled_step` is that of its sheet of samples, and `folder` is where it is on the server."""

    id: str
    title: str
    state: RunState
    folder: str
    has_model: bool
    fit: str
    mirror: bool
    minutes: float
    survey: Survey | None
    activity: str
    seconds_left: float | None
    sampled_step: int | None
    warnings: list[str]
    verdict: str | None
    problem: str | None


class LibraryRun(_Message):
    """A run, with when it last changed and the room that it takes together with its pictures."""

    run: Run
    time: float
    bytes: int


class Runs(_Message):
    """The runs that were begun in the page, from the latest."""

    runs: list[LibraryRun]


class Uploaded(_Message):
    """The id under which the server holds an uploaded photo, video, set of pictures, model, latent or session."""

    id: str
    is_latent: bool = False  # only its content tells a latent's file from a model's

"""The commands that the page sends over its WebSocket. Points are in pixels of the full picture or photo."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from posable.core.sizes import Point
from posable.edit.drag.gesture import Method
from posable.edit.keyframes import LOOP_SECONDS, Easing
from posable.edit.session.marks import Arrow

MAX_BYTES = 16 * 1024

Box = tuple[float, float, float, float]  # left, top, right, bottom


class Grab(BaseModel):
    """Begins a drag of these points, while the pins stay in place. `action` is what the history will call it.

    If a drag of one point has a `number`, its frames carry its predicted motion, under that number.
    """

    type: Literal["grab"]
    points: list[Point]
    pins: list[Point] = []
    method: Method = "auto"
    action: Literal["Drag", "Zoom", "Arrows"] = "Drag"
    number: int | None = None


class Move(BaseModel):
    """Gives the active drag one new target for each of its points."""

    type: Literal["move"]
    targets: list[Point]
    zoom: float = 1.0


class Release(BaseModel):
    """Ends the active drag or slider movement, which becomes one step of the history.

    Movements in a row that have the same `series`, such as the key presses on one slider, share one step.
    """

    type: Literal["release"]
    series: int | None = None


class CancelDrag(BaseModel):
    """Takes back the active drag, if there is one."""

    type: Literal["cancel_drag"]


class Zoom(BaseModel):
    """Brings the whole subject nearer, with a factor above 1, or sends it away."""

    type: Literal["zoom"]
    factor: float
    pins: list[Point] = []
    method: Method = "auto"


class SetMarks(BaseModel):
    """Replaces the pins and the arrows that are drawn on the picture."""

    type: Literal["set_marks"]
    pins: list[Point]
    arrows: list[Arrow]


class Transform(BaseModel):
    """Moves, scales and rotates what is inside a box. With `only`, the rest of the picture stays as it is."""

    type: Literal["transform"]
    box: Box
    move: Point
    scale: float
    angle: float
    only: bool
    pins: list[Point] = []
    method: Method = "auto"


class Paint(BaseModel):
    """Adds one brush stroke to the mask or to a photo's subject, or erases one.

    `radius` is a fraction of the picture's longer side. A stroke that is too long for one message comes in
    several, of which all but the last have `goes_on`.
    """

    type: Literal["paint"]
    points: Annotated[list[Point], Field(min_length=1)]
    radius: Annotated[float, Field(gt=0, le=0.5)]
    erase: bool = False
    on: Literal["mask", "subject"] = "mask"
    goes_on: bool = False


class ClearMask(BaseModel):
    """Removes the mask, so that changes apply to the whole picture again."""

    type: Literal["clear_mask"]


class FindSubject(BaseModel):
    """Drops the corrections of a photo's subject, for the one that was found."""

    type: Literal["find_subject"]


class Slide(BaseModel):
    """Sets a slider. The changes up to the next `release` are one step of the history."""

    type: Literal["slide"]
    name: str
    value: float


class Rotate(BaseModel):
    """Sets one of the subject's angles. The changes up to the next `release` are one step of the history."""

    type: Literal["rotate"]
    angle: Literal["yaw", "pitch", "roll"]
    degrees: Annotated[float, Field(ge=-180, le=180)]


class RenameSlider(BaseModel):
    """Gives a slider a title. An empty title restores the model's own."""

    type: Literal["rename_slider"]
    name: str
    title: str


class AddSlider(BaseModel):
    """Starts a job that makes a slider from two uploaded sets of example pictures."""

    type: Literal["add_slider"]
    title: str
    low: str
    high: str


class AddStepSlider(BaseModel):
    """Makes a slider of the last step."""

    type: Literal["add_step_slider"]
    title: str


class AddDirectionSlider(BaseModel):
    """Makes a slider of a direction, which was uploaded as a latent."""

    type: Literal["add_direction_slider"]
    title: str
    upload: str


class AddRig(BaseModel):
    """Starts a job that makes a slider for each control of an uploaded rig."""

    type: Literal["add_rig"]
    upload: str


class RemoveSlider(BaseModel):
    """Removes a slider that the user made."""

    type: Literal["remove_slider"]
    name: str


class Redraw(BaseModel):
    """Takes the pose, the look or both from a seed, or from a fresh seed if none is given."""

    type: Literal["redraw"]
    part: Literal["pose", "look", "picture"]
    seed: int | None = None


class Reseed(BaseModel):
    """Sets the truncation and the class. The changes up to the next `release` are one step of the history."""

    type: Literal["reseed"]
    truncation: Annotated[float, Field(ge=0, le=2)]
    label: int | None


class UsePhoto(BaseModel):
    """Opens an uploaded photo, or takes its pose (geometry) or its look (appearance)."""

    type: Literal["use_photo"]
    upload: str
    use: Literal["open", "geometry", "appearance"]


class UseLatent(BaseModel):
    """Shows an uploaded latent."""

    type: Literal["use_latent"]
    upload: str


class Refit(BaseModel):
    """Fits the open photo again, inside `crop` or else wherever the model finds its subject."""

    type: Literal["refit"]
    crop: Box | None = None
    angle: float = 0
    tune: bool = False


class Undo(BaseModel):
    """Takes back the latest change of the pins, arrows or mask on this step, or else the step."""

    type: Literal["undo"]


class Redo(BaseModel):
    """Brings back what `undo` took."""

    type: Literal["redo"]


class GoToStep(BaseModel):
    """Goes to any step of the history."""

    type: Literal["go_to_step"]
    index: int


class AddKeyframe(BaseModel):
    """Keeps the current picture as a keyframe, at a time or after the others. It may set `only` some sliders."""

    type: Literal["add_keyframe"]
    time: float | None = None
    only: list[str] = []


class ChangeKeyframe(BaseModel):
    """Gives a keyframe another time, easing or hold."""

    type: Literal["change_keyframe"]
    index: int
    time: float | None = None
    easing: Easing | None = None
    hold: float | None = None


class Scrub(BaseModel):
    """Shows the timeline at a time. The changes up to the next `release` are one step of the history."""

    type: Literal["scrub"]
    time: float


class CopyMotion(BaseModel):
    """Replaces the keyframes by those of an uploaded session, made on the current picture."""

    type: Literal["copy_motion"]
    upload: str


class GoToKeyframe(BaseModel):
    """Makes a keyframe the current picture."""

    type: Literal["go_to_keyframe"]
    index: int


class RemoveKeyframe(BaseModel):
    """Removes one keyframe."""

    type: Literal["remove_keyframe"]
    index: int


class ExportPicture(BaseModel):
    """Asks for a download of the current picture at full size."""

    type: Literal["export_picture"]
    suffix: Literal[".png", ".jpg"]


class ExportAnimation(BaseModel):
    """Starts a job that ends in a download of an animation. `of` is "keyframes", "step" or a slider's name.

    With `drive`, the id of an uploaded video or set of pictures, the pose follows that instead: the first `seconds`
    of a video, or the pictures spread over that time.
    """

    type: Literal["export_animation"]
    suffix: Literal[".gif", ".webp", ".mp4", ".zip"]
    of: str | None = None
    drive: str | None = None
    seconds: float = LOOP_SECONDS
    between: tuple[float, float] | None = None


class ExportSession(BaseModel):
    """Asks for a download of a session file. Unless it is to be `whole`, it holds no photo but the open one."""

    type: Literal["export_session"]
    whole: bool = False


class ExportLatent(BaseModel):
    """Asks for a download of the current latent, as an .npz file."""

    type: Literal["export_latent"]


class CancelJob(BaseModel):
    """Stops one job. It does nothing if that job has ended already."""

    type: Literal["cancel_job"]
    job: str


class ResumeJobs(BaseModel):
    """Takes over the exports and sliders that this tab left unfinished in other work."""

    type: Literal["resume_jobs"]
    work: str


ExportCommand = ExportPicture | ExportAnimation | ExportSession | ExportLatent
Command = (
    Grab | Move | Release | CancelDrag | Zoom | Transform | SetMarks | Paint | ClearMask | Slide | RenameSlider | Redraw
    | Reseed | UsePhoto | Refit | Undo | Redo | GoToStep | AddKeyframe | GoToKeyframe | RemoveKeyframe | ExportCommand
    | FindSubject | UseLatent | AddSlider | RemoveSlider | CancelJob | ResumeJobs | Rotate | AddStepSlider
    | AddDirectionSlider | AddRig | ChangeKeyframe | Scrub | CopyMotion
)  # fmt: skip

parse = TypeAdapter[Command](Annotated[Command, Field(discriminator="type")]).validate_json


def supersedes(new: object, old: object) -> bool:
    """Return whether the command `new` makes it pointless to carry out `old`, which came just before it."""
    if isinstance(new, Slide | RenameSlider) and isinstance(old, Slide | RenameSlider):
        return new.type == old.type and new.name == old.name
    if isinstance(new, Rotate) and isinstance(old, Rotate):
        return new.angle == old.angle
    if isinstance(old, Move):
        return isinstance(new, Move | CancelDrag)
    return isinstance(new, Reseed | Scrub) and type(old) is type(new)

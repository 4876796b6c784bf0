"""Describes an editor to the page: the picture on the stage, the state around it, and a drag's progress."""

import hashlib
import zlib

import numpy as np
from PIL import Image

from posable.core.generator import Generator
from posable.core.pictures import on_white
from posable.core.sizes import fitted_size
from posable.edit.choosing import subjects_of
from posable.edit.drag.gesture import Drag
from posable.edit.keyframes import seconds_of, with_times
from posable.edit.session.session import Session
from posable.edit.sliders import ends_of
from posable.editor import Editor
from posable.photo.raster import PREVIEW_SIDE
from posable.pose.sliders import Slider
from posable.pose.space import pose_space
from posable.web.protocol import replies

_MOST_TILT = 30  # degrees: beyond it, filling the corners stretches the picture too far


def stage_picture(editor: Editor) -> Image.Image:
    """Return the editor's preview. While a photo is being fitted, the model's picture takes the crop's place."""
    picture = editor.display.preview()
    inversion = editor.session.edit.inversion
    is_being_fitted = inversion is not editor.session.history.committed.inversion
    if inversion and is_being_fitted and (drawn := editor.reconstruction):
        crop = inversion.crop.scaled(editor.size, picture.size)
        size = fitted_size(drawn.size, max(round(crop.frame.extent.max()), 1))
        drawn = on_white(drawn).convert(picture.mode).resize(size)
        picture = Image.fromarray(crop.pasted(np.asarray(drawn), crop.box, np.asarray(picture)))
    return picture


def state_of(editor: Editor) -> replies.State:
    """Return all that the page shows around the picture."""
    session = editor.session
    inversion = session.edit.inversion
    layout = replies.Layout(size=editor.size, shown=editor.size, photo=None)
    fit = None
    if inversion:
        layout = replies.Layout(
            size=editor.size, shown=fitted_size(editor.size, PREVIEW_SIDE), photo=inversion.photo.id
        )
        box, angle = inversion.crop
        others = [crop for crop, edit in subjects_of(session.edit) if edit is not session.edit]
        fit = replies.Fit(
            id=inversion.id, crop=box, angle=angle, others=[*others], stage=inversion.stage, is_poor=inversion.is_poor
        )
    marks = session.history.current_marks
    return replies.State(
        layout=layout,
        fit=fit,
        mask=hashlib.sha256(session.painted.png).hexdigest() if session.painted else None,
        subject=_subject_of(session),
        pins=list(marks.shown.pins),
        arrows=list(marks.shown.arrows),
        history=replies.History(
            steps=editor.history,
            position=session.history.position,
            can_undo=editor.can_undo or marks.can_move(-1),
            can_redo=editor.can_redo or marks.can_move(1),
        ),
        keyframes=keys_of(session),
        seconds=seconds_of(session.keyframes),
        sampling=replies.Sampling(truncation=editor.truncation, label=editor.label),
        added_sliders=[slider_info(session, slider) for slider in session.added_sliders],
        titles={slider.name: slider.title for slider in editor.sliders},
    )


def keys_of(session: Session) -> list[replies.Key]:
    """Describe the keyframes. Each has an id for its picture, which changes when its subject is corrected."""
    keys = []
    for index, key in enumerate(with_times(session.keyframes)):
        subject = session.keyframe(index).edit.subject
        name = f"{key.edit.id}-{zlib.crc32(subject.values.tobytes()):x}" if subject else key.edit.id
        keys.append(replies.Key(id=name, time=key.time or 0, easing=key.easing, hold=key.hold, only=[*key.only]))
    return keys


def _subject_of(session: Session) -> replies.Subject | None:
    """Describe the last step's subject and not the draft's, or the whole state would be sent with each frame."""
    step = session.history.committed
    if step.inversion is None or step.inversion is not session.edit.inversion:
        return None
    return replies.Subject(id=step.id, is_corrected=step.subject is not None)


def status_of(drag: Drag, motion: replies.Motion | None) -> replies.DragStatus:
    """Return where a drag has come to."""
    result = drag.result
    return replies.DragStatus(
        points=result.points,
        worst_error=result.worst_error,
        worst_pin_drift=result.worst_pin_drift,
        scale=result.scale,
        angle=result.angle,
        has_moved=drag.has_moved,
        ended=drag.ended,
        motion=motion,
    )


def slider_info(session: Session, slider: Slider) -> replies.SliderInfo:
    """Return what the page builds a slider's row from."""
    return replies.SliderInfo(
        name=slider.name,
        kind=slider.kind,
        effect=slider.effect,
        ends=ends_of(session.model.generator, slider),
        is_control=slider.ends is not None,
        is_named=slider.ends is not None or slider.name in session.model.card.slider_titles | session.titles,
    )


def angle_ranges(generator: Generator) -> dict[str, tuple[float, float]]:
    """Return the ends of the Turn, Nod and Tilt controls, by the names of their angles."""
    yaw, pitch = pose_space(generator).angle_ranges.tolist()
    return {"yaw": tuple(yaw), "pitch": tuple(pitch), "roll": (-_MOST_TILT, _MOST_TILT)}

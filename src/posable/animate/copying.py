"""Putting one work's keyframes on another picture."""

from dataclasses import replace
from pathlib import Path

from posable.core.errors import PosableError
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.edit.keyframes import ANGLE_TITLES
from posable.edit.session.files import opened_session
from posable.edit.session.model_reference import ModelReference
from posable.edit.session.session import Session
from posable.edit.sliders import unmasked_values
from posable.edit.state import MAX_LAYERS, Edit
from posable.pose.field import NO_FIELD
from posable.pose.flows import composed
from posable.pose.main_motions import with_pose_of


def read_motion(path: Path, model: Model, name: str | None = None) -> Session:
    """Read a session whose keyframes are to be copied on a model. Errors call it `name`."""
    with opened_session(path, name) as stored:
        if not stored.model.is_drawn_by(ModelReference.to(model)):
            raise PosableError(
                f"{name or path} was made with another model, {stored.model}, so its motion does not fit."
            )
        return stored.unpack(model)


def copy_motion(source: Session, session: Session) -> None:
    """Replace a session's keyframes by its current picture with what each of another's did to its own picture."""
    if identity_of(source.model.generator).picture != identity_of(session.model.generator).picture:
        raise PosableError("That work was made with another model, so its motion does not fit.")
    if not source.keyframes:
        raise PosableError("That work has no keyframes, so there is no motion to copy.")
    missing = (slider for slider in source.added_sliders if slider.name not in {each.name for each in session.sliders})
    joined = replace(session, added_sliders=(*session.added_sliders, *missing))
    known = {*ANGLE_TITLES, *(slider.name for slider in joined.sliders)}
    if any(each.name in key.only and each.name not in known for key in source.keyframes for each in source.sliders):
        raise PosableError(
            f"That work's keyframes set other sliders. Open this one with sliders={source.slider_source!r}."
        )
    session.keyframes = tuple(replace(key, edit=_posed_like(source, key.edit, joined)) for key in source.keyframes)
    session.added_sliders = joined.added_sliders


def _posed_like(source: Session, key: Edit, session: Session) -> Edit:
    """Add to the current edit a key's drags, sliders and masked changes, and any new pose since the first key."""
    edit, first = session.edit, source.keyframes[0].edit
    generator = session.model.generator
    if len(edit.layers) + len(key.layers) > MAX_LAYERS:
        raise PosableError(f"With that work's, the picture would have more than {MAX_LAYERS} masked changes.")
    new_pose = (with_pose_of(generator, first.seeded, key.seeded) - first.seeded) * generator.columns_of("geometry")
    seeded = edit.seeded + new_pose
    ours = unmasked_values(session.bank, edit)
    untouched = source.bank.values_of(key.seeded)
    moves = {name: value - untouched[name] for name, value in key.slider_values.items() if name in untouched}
    old, new = map(session.bank.values_of, (edit.seeded, seeded))
    own, theirs = edit.pose_in(None), key.pose_in(None)
    field = composed(theirs.field, own.field) if theirs.field.any() else own.field
    return replace(
        edit,
        latent=edit.latent + new_pose + (key.latent - key.seeded),
        seeded=seeded,
        origin=edit.seeded if edit.origin is None else edit.origin,
        slider_values={
            name: ours[name] + new[name] - old[name] + moves.get(name, 0)
            for name in edit.slider_values | moves
            if name in ours
        },
        drag_offset=own.drag_offset + theirs.drag_offset,
        pose_field=field if field.any() else NO_FIELD,
        layers=edit.layers + key.layers,  # each keeps its anchor, from which the renderer carries its mask
    )

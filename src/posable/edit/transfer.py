"""Carrying what was done to one picture over to another."""

from dataclasses import replace

from posable.edit import seeds
from posable.edit.session.session import Session
from posable.edit.sliders import unmasked_values
from posable.edit.state import Edit
from posable.photo.opening import open_subject
from posable.photo.source import Photo
from posable.subject.crop import Crop


def is_untouched(session: Session) -> bool:
    """Tell whether the session's picture is still as its seed, latent or photo gave it."""
    return session.edit.is_untouched(session.model.generator)


def transferred_to(session: Session, photo: Photo, crop: Crop) -> Edit:
    """Fit a subject that was found in a photo, as the session's own was fitted, and make the session's edit on it."""
    own = session.edit.inversion
    *_, progress = open_subject(session.model, photo, crop, (), is_found=True, tune=bool(own and own.tuned))
    fitted = progress.finished
    assert fitted is not None
    unseeded = session.edit.seeds._replace(pose=None, look=None)
    return transferred(session, Edit(fitted.latent, fitted.latent, unseeded, inversion=fitted))


def transferred(session: Session, untouched: Edit) -> Edit:
    """Return another picture with the edit of the session's selected subject made on it.

    A new look or pose is taken as it is. Drags, sliders and masked changes are added as offsets of the latent.
    """
    source = session.edit
    bank = session.bank
    edit = untouched
    for kind in source.replaced_kinds(session.model.generator):
        edit = seeds.redrawn(session.model, bank, edit, None, (kind,), source.seeded)
    theirs = bank.values_of(source.seeded)
    ours = unmasked_values(bank, edit)
    return replace(
        edit,
        latent=edit.latent + (source.latent - source.seeded),
        slider_values={
            key: ours[key] + value - theirs[key] for key, value in source.slider_values.items() if key in ours
        },
        drag_offset=source.drag_offset,
        pose_field=source.pose_field,
        layers=source.layers,  # each keeps its anchor, from which the renderer carries its mask to the new pose
        action="Apply",
    )

"""Carrying what was done to one picture over to another."""

from dataclasses import replace

from posable.edit import seeds
from posable.edit.session.session import Session
from posable.edit.sliders import unmasked_values
from posable.edit.state import Edit


def is_untouched(session: Session) -> bool:
    """Tell whether the session's picture is still as its seed, latent or photo gave it."""
    return session.edit.is_untouched(session.model.generator)


def transferred(session: Session, untouched: Edit) -> Edit:
    """Return another picture with the session's current edit made on it.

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

"""Carrying what was done to one picture over to another."""

from dataclasses import replace
from itertools import pairwise

import torch

from posable.core.generator import KINDS, Kind
from posable.edit import seeds
from posable.edit.session.session import Session
from posable.edit.sliders import unmasked_values
from posable.edit.state import Edit


def is_untouched(session: Session) -> bool:
    """Tell whether the session's picture is still as its seed, latent or photo gave it."""
    edit = session.edit
    return torch.equal(edit.latent, edit.seeded) and not edit.layers and not _replaced_kinds(session)


def transferred(session: Session, untouched: Edit) -> Edit:
    """Return another picture with the session's current edit made on it.

    A new look or pose is taken as it is. Drags, sliders and masked changes are added as offsets of the latent.
    """
    source = session.edit
    bank = session.bank
    edit = untouched
    for kind in _replaced_kinds(session):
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
        layers=source.layers,  # each keeps its anchor, from which the renderer carries its mask to the new pose
        action="Apply",
    )


def _replaced_kinds(session: Session) -> list[Kind]:
    """Return the halves of the latent that were exchanged for another's since the present subject came up."""
    generator = session.model.generator
    edit = session.edit

    def differing(first: torch.Tensor, second: torch.Tensor) -> set[Kind]:
        return {kind for kind in KINDS if (first != second)[0, generator.columns_of(kind)].any()}

    if edit.inversion:
        return [kind for kind in KINDS if kind in differing(edit.seeded, edit.inversion.latent)]
    replaced: set[Kind] = set()
    for before, after in pairwise([*session.history.steps[: session.history.position + 1], edit]):
        changed = differing(before.seeded, after.seeded)
        if before.seeds[:2] == after.seeds[:2] and before.seeds != after.seeds:
            continue  # only the variety or the class was set
        replaced = set() if changed == set(KINDS) or before.inversion else replaced | changed
    return [kind for kind in KINDS if kind in replaced]

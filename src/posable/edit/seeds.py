"""Poses and looks that are drawn from seeds, or taken from another latent."""

from dataclasses import replace

import torch
from torch import Tensor

from posable.core.generator import KINDS, Kind
from posable.core.model import Model
from posable.edit.masks import Mask
from posable.edit.sliders import unmasked_values
from posable.edit.state import Edit, Scope, Seeds
from posable.pose.main_motions import with_pose_of
from posable.pose.sliders import SliderBank

_NOUNS: dict[Kind, str] = {"geometry": "pose", "appearance": "look"}


def latent_of(model: Model, seed: int, truncation: float, label: int | None) -> Tensor:
    """Return the latent [1, latent_dim] of one seed."""
    return model.map(model.z_for([seed]), truncation, label)


def first_edit(model: Model, seeds: Seeds) -> Edit:
    """Return the untouched picture of these seeds."""
    latent = _seeded(model, seeds, model.generator.mean_latent())
    return Edit(latent, latent, seeds._replace(truncation=float(seeds.truncation)), action=f"Seed {seeds.pose}")


def redrawn(
    model: Model, bank: SliderBank, edit: Edit, mask: Mask | None, kinds: tuple[Kind, ...], source: int | Tensor
) -> Edit:
    """Return the edit with its slots of these kinds taken from a seed, or from a photo's latent."""
    seed = source if isinstance(source, int) else None
    fresh = latent_of(model, source, edit.seeds.truncation, edit.seeds.label) if isinstance(source, int) else source
    columns = torch.stack([model.generator.columns_of(kind) for kind in kinds]).any(dim=0)
    action = "New picture" if kinds == KINDS else f"New {_NOUNS[kinds[0]]}"
    if kinds == ("geometry",):
        own = edit.inversion.latent if edit.inversion else edit.seeded
        fresh = with_pose_of(model.generator, own, fresh, keeps_shape=edit.inversion is not None)
    whole = edit.redrawn(fresh, kinds, columns)
    if mask is None:
        pose, look = (seed if kind in kinds else old for kind, old in zip(KINDS, edit.seeds[:2], strict=True))
        seeds = edit.seeds._replace(pose=pose, look=look)
        whole = replace(whole, latent=whole.latent + _straddling(bank, edit, kinds, columns))
        whole = replace(whole, inversion=None, subject=None, others=()) if kinds == KINDS else whole
        return replace(whole, seeds=seeds, action=action)
    scope = Scope(edit.undone_within(mask, lambda layer: layer.without_kinds(kinds, columns)), mask, action)
    old, new = (unmasked_values(bank, each) for each in (edit, whole))
    offsets = {key: new[key] - old[key] for key in new if key[0] in kinds}
    drag_offset = None if "geometry" in kinds else scope.drag_offset
    return scope.changed(fresh.where(columns, scope.latent), drag_offset, offsets)


def reseeded(model: Model, bank: SliderBank, edit: Edit, truncation: float, label: int | None) -> Edit:
    """Return the edit with the same seeds under another truncation or class. Drags and sliders stay."""
    seeds = edit.seeds._replace(truncation=float(truncation), label=None if label is None else int(label))
    if seeds == edit.seeds:
        return edit
    # This is zero unless the edit was made with another mapping network, as before `posable balance`. Truncating
    # the difference too keeps the subject that the user had.
    difference = edit.seeded - _seeded(model, edit.seeds, edit.seeded)
    scale = seeds.truncation / edit.seeds.truncation if abs(edit.seeds.truncation) > 1e-3 else 1
    seeded = _seeded(model, seeds, edit.seeded) + scale * difference
    old, new = map(bank.values_of, (edit.seeded, seeded))
    origin = seeded
    for kind in edit.replaced_kinds(model.generator):
        origin = origin if edit.origin is None else edit.origin.where(model.generator.columns_of(kind), origin)
    return replace(
        edit,
        origin=None if origin is seeded else origin,
        latent=seeded + (edit.latent - edit.seeded),
        seeded=seeded,
        seeds=seeds,
        slider_values={key: value + new[key] - old[key] for key, value in edit.slider_values.items() if key in new},
        action="Variety" if label == edit.seeds.label else f"Class {label}",
    )


def _straddling(bank: SliderBank, edit: Edit, kinds: tuple[Kind, ...], columns: Tensor) -> Tensor:
    """Return what makes sliders that change both pose and look whole again, or all gone, once columns are redrawn."""
    change = torch.zeros_like(edit.latent)
    first = bank.values_of(edit.seeded)
    for slider in bank.sliders:
        if (key := (slider.kind, slider.name)) in edit.slider_values:
            move = (edit.slider_values[key] - first[key]) * slider.direction
            change += -move * ~columns if slider.kind in kinds else move * columns
    return change


def _seeded(model: Model, seeds: Seeds, otherwise: Tensor) -> Tensor:
    """Return the latent of these seeds. A half that has no seed is taken from `otherwise`."""
    for kind, seed in zip(KINDS, seeds[:2], strict=True):
        if seed is not None:
            drawn = latent_of(model, seed, seeds.truncation, seeds.label)
            otherwise = drawn.where(model.generator.columns_of(kind), otherwise)
    return otherwise

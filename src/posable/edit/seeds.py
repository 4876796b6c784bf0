"""Poses and looks that are drawn from seeds, or taken from another latent."""

from dataclasses import replace

import torch
from torch import Tensor

from posable.analysis.sliders import SliderBank
from posable.core.generator import KINDS, Kind
from posable.core.model import Model
from posable.edit.masks import Mask
from posable.edit.sliders import values_in
from posable.edit.state import Edit, Scope, Seeds

_NOUNS: dict[Kind, str] = {"geometry": "pose", "appearance": "look"}


def latent_of(model: Model, seed: int, truncation: float, label: int | None) -> Tensor:
    return model.map(model.z_for([seed]), truncation, label)


def first_edit(model: Model, seeds: Seeds) -> Edit:
    latent = _seeded(model, seeds, model.generator.mean_latent())
    return Edit(latent, latent, seeds._replace(truncation=float(seeds.truncation)), action=f"Seed {seeds.pose}")


def redrawn(
    model: Model, bank: SliderBank, edit: Edit, mask: Mask | None, kinds: tuple[Kind, ...], source: int | Tensor
) -> Edit:
    """With the slots of these kinds from a seed, or from a photo's latent."""
    seed = source if isinstance(source, int) else None
    fresh = latent_of(model, source, *edit.seeds[2:]) if isinstance(source, int) else source
    columns = torch.stack([model.generator.columns_of(kind) for kind in kinds]).any(dim=0)
    action = "New picture" if kinds == KINDS else f"New {_NOUNS[kinds[0]]}"
    whole = edit.redrawn(fresh, kinds, columns)
    if mask is None:
        pose, look = (seed if kind in kinds else old for kind, old in zip(KINDS, edit.seeds[:2], strict=True))
        seeds = edit.seeds._replace(pose=pose, look=look)
        return replace(whole, seeds=seeds, fit=None if kinds == KINDS else edit.fit, action=action)
    scope, old, new = Scope(edit, mask, action), values_in(bank, edit), values_in(bank, whole)
    turns = {key: new[key] - old[key] for key in new if key[0] in kinds}
    return scope.changed(fresh.where(columns, scope.latent), 0.0 if "geometry" in kinds else scope.pulled, turns)


def reseeded(model: Model, bank: SliderBank, edit: Edit, truncation: float, label: int | None) -> Edit:
    """The same seeds under other settings. What was done to them since stays."""
    seeds = edit.seeds._replace(truncation=float(truncation), label=None if label is None else int(label))
    if seeds == edit.seeds:
        return edit
    seeded = _seeded(model, seeds, edit.seeded)
    old, new = bank.values_of(edit.seeded), bank.values_of(seeded)
    return replace(
        edit,
        latent=seeded + (edit.latent - edit.seeded),
        seeded=seeded,
        seeds=seeds,
        turned={key: value + new[key] - old[key] for key, value in edit.turned.items()},
        action="Variety" if label == edit.seeds.label else f"Class {label}",
    )


def _seeded(model: Model, seeds: Seeds, otherwise: Tensor) -> Tensor:
    for kind, seed in zip(KINDS, seeds[:2], strict=True):
        if seed is not None:
            otherwise = latent_of(model, seed, *seeds[2:]).where(model.generator.columns_of(kind), otherwise)
    return otherwise

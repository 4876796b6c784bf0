"""An edit as data: a latent, and any masked layers over it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import Kind
from posable.edit.masks import Mask

MAX_LAYERS = 16  # each costs a picture to draw

Pull = np.ndarray | float  # how far drags have taken a pose, which the solver bounds


@dataclass(frozen=True, eq=False)
class Layer:
    """Within its mask, it adds the difference between two pictures. Their latents are offsets from the edit's."""

    mask: Mask
    anchor: Tensor  # the edit's latent when the mask was painted
    before: Tensor
    after: Tensor
    pulled: Pull


@dataclass(frozen=True, eq=False)
class Edit:
    latent: Tensor  # [1, latent_dim]
    # The latent as last drawn from seeds. Sliders begin at its values, and drags leave them alone.
    seeded: Tensor
    turned: dict[tuple[Kind, str], float] = field(default_factory=dict)  # the sliders that were set since
    pulled: Pull = 0.0
    layers: tuple[Layer, ...] = ()

    def without(self, columns: Tensor) -> Self:
        """With whatever the layers did to these columns undone."""
        cleared = (
            replace(layer, before=layer.before.masked_fill(columns, 0), after=layer.after.masked_fill(columns, 0))
            for layer in self.layers
        )
        return replace(self, layers=tuple(layer for layer in cleared if not torch.equal(layer.before, layer.after)))


class Scope:
    """The part of an edit that a gesture changes: the whole picture or, with a mask, a layer on top."""

    def __init__(self, edit: Edit, mask: Mask | None) -> None:
        self.edit, self.mask = edit, mask
        self._beneath, self._layer = edit.layers, None
        if mask is not None:
            self._beneath, self._layer = _layer_for(edit, mask)
        self.latent = edit.latent if self._layer is None else edit.latent + self._layer.after
        self.pulled = (self._layer or edit).pulled

    def changed(self, latent: Tensor, pulled: Pull | None = None) -> Edit:
        pulled = self.pulled if pulled is None else pulled
        if self._layer is None:
            return replace(self.edit, latent=latent, pulled=pulled)
        layer = replace(self._layer, after=self._layer.after + (latent - self.latent), pulled=pulled)
        return replace(self.edit, layers=(*self._beneath, layer))


def _layer_for(edit: Edit, mask: Mask) -> tuple[tuple[Layer, ...], Layer]:
    """The layers that stay as they are, and the one to change."""
    if edit.layers and edit.layers[-1].mask is mask and torch.equal(edit.layers[-1].anchor, edit.latent):
        return edit.layers[:-1], edit.layers[-1]
    if len(edit.layers) >= MAX_LAYERS:
        raise PosableError(f"A picture holds {MAX_LAYERS} masked changes at most. Undo one, or clear the mask.")
    # It starts from whichever picture is seen through most of it.
    seen = next((layer for layer in reversed(edit.layers) if mask.share_under(layer.mask) > 0.5), None)
    start = seen.after if seen else torch.zeros_like(edit.latent)
    return edit.layers, Layer(mask, edit.latent, start, start, (seen or edit).pulled)

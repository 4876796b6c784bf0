"""An edit as data: a latent, any masked layers over it, and the photo that it is pasted into, if any."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import Kind
from posable.edit.masks import Mask
from posable.edit.photo.inversion import Inversion
from posable.edit.points import Size
from posable.edit.viewport import Viewport

MAX_LAYERS = 16  # each costs a picture to draw

Pull = np.ndarray | float  # how far drags have taken a pose, which the solver bounds
Turns = dict[tuple[Kind, str], float]  # by a slider's kind and name


class Seeds(NamedTuple):
    """What `Edit.seeded` was drawn from. A half that came from a photo has no seed."""

    pose: int | None
    look: int | None
    truncation: float
    label: int | None


@dataclass(frozen=True, eq=False)
class Layer:
    """Within its mask, it adds the difference between two pictures. Their latents are offsets from the edit's."""

    mask: Mask
    anchor: Tensor  # the edit's latent when the mask was painted
    before: Tensor
    after: Tensor
    pulled: Pull
    turned: Turns  # how far its sliders stand from the edit's


@dataclass(frozen=True, eq=False)
class Edit:
    latent: Tensor  # [1, latent_dim]
    # The latent as last drawn from seeds. Sliders begin at its values, and drags leave them alone.
    seeded: Tensor
    seeds: Seeds
    turned: Turns = field(default_factory=dict)  # the sliders that were set since
    pulled: Pull = 0.0
    layers: tuple[Layer, ...] = ()
    fit: Inversion | None = None
    action: str = ""  # what led to it, as the history shows

    def redrawn(self, fresh: Tensor, kinds: tuple[Kind, ...], columns: Tensor) -> "Edit":
        """With the columns of these kinds taken from another latent, in every layer too."""
        layers = (
            replace(
                layer,
                before=layer.before.masked_fill(columns, 0),
                after=layer.after.masked_fill(columns, 0),
                pulled=0.0 if "geometry" in kinds else layer.pulled,
                turned=_other_than(kinds, layer.turned),
            )
            for layer in self.layers
        )
        return Edit(
            fresh.where(columns, self.latent),
            fresh.where(columns, self.seeded),
            self.seeds,
            _other_than(kinds, self.turned),
            0.0 if "geometry" in kinds else self.pulled,
            tuple(layer for layer in layers if not torch.equal(layer.before, layer.after)),
            self.fit,
        )

    def viewport(self, picture: Size) -> Viewport:
        return Viewport.whole(picture) if self.fit is None else Viewport(self.fit.photo.size, self.fit.frame, picture)

    def layer_for(self, mask: Mask) -> Layer:
        """The top layer if it has this mask, or else a new one that changes nothing yet."""
        if self.layers and self.layers[-1].mask == mask and torch.equal(self.layers[-1].anchor, self.latent):
            return self.layers[-1]
        # It starts from whichever picture is seen through most of it.
        for seen in reversed(self.layers):
            if mask.share_under(seen.mask) > 0.5:
                return replace(seen, mask=mask, anchor=self.latent, before=seen.after)
        return Layer(mask, self.latent, torch.zeros_like(self.latent), torch.zeros_like(self.latent), self.pulled, {})


class Scope:
    """The part of an edit that a gesture changes: the whole picture or, with a mask, a layer on top."""

    def __init__(self, edit: Edit, mask: Mask | None, action: str = "") -> None:
        self._action = action
        self.edit, self._layer = edit, None if mask is None else edit.layer_for(mask)
        self._beneath = tuple(layer for layer in edit.layers if layer is not self._layer)
        if self._layer is not None and len(self._beneath) >= MAX_LAYERS:
            raise PosableError(f"A picture holds {MAX_LAYERS} masked changes at most. Undo one first.")
        self.latent = edit.latent if self._layer is None else edit.latent + self._layer.after
        self.pulled = (self._layer or edit).pulled

    def changed(self, latent: Tensor, pulled: Pull, turns: Turns | None = None) -> Edit:
        """`turns` are sliders' new values; for a layer, as offsets from the edit's."""
        turned = (self._layer or self.edit).turned | (turns or {})
        if self._layer is None:
            return replace(self.edit, latent=latent, pulled=pulled, turned=turned, action=self._action)
        layer = replace(self._layer, after=self._layer.after + (latent - self.latent), pulled=pulled, turned=turned)
        return replace(self.edit, layers=(*self._beneath, layer), action=self._action)


def _other_than(kinds: tuple[Kind, ...], turns: Turns) -> Turns:
    return {key: value for key, value in turns.items() if key[0] not in kinds}

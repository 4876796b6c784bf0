"""An edit as immutable data: a latent, any masked layers over it, and the photo that it is pasted into, if any."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import Kind
from posable.edit.ids import new_id
from posable.edit.masks import Mask
from posable.edit.photo.fields import Field
from posable.edit.photo.inversion import Inversion

MAX_LAYERS = 16  # each costs a picture to draw

SliderValues = dict[tuple[Kind, str], float]  # by a slider's kind and name


class Seeds(NamedTuple):
    """The seeds and settings that `Edit.seeded` was drawn from. A half that came from a photo has no seed."""

    pose: int | None
    look: int | None
    truncation: float
    label: int | None


@dataclass(frozen=True, eq=False)
class Layer:
    """A masked change. Within its mask, it adds the difference between the pictures of two latents."""

    mask: Mask
    anchor: Tensor  # the edit's latent when the mask was painted
    before: Tensor  # the two latents, as offsets from the edit's
    after: Tensor
    drag_offset: Tensor | None
    slider_values: SliderValues  # as offsets from the edit's


@dataclass(frozen=True, eq=False)
class Edit:
    """Everything that decides one picture, and what later gestures need in order to go on from it."""

    latent: Tensor  # [1, latent_dim]
    seeded: Tensor  # the latent as last drawn from seeds: sliders begin at its values, and drags leave them alone
    seeds: Seeds
    slider_values: SliderValues = field(default_factory=dict)  # of the sliders that were set since
    drag_offset: Tensor | None = None  # what all drags on this pose have added to the latent, which the solver bounds
    layers: tuple[Layer, ...] = ()
    inversion: Inversion | None = None
    action: str = ""  # what led to it, as the history shows
    subject: Field | None = None  # the mask of the photo's subject, if the user has corrected it
    id: str = field(default_factory=new_id, init=False)

    @property
    def shown_subject(self) -> Field | None:
        """The mask of the photo's subject, on the untouched photo: as corrected, or else as found."""
        return (self.subject or self.inversion.subject) if self.inversion else None

    def redrawn(self, fresh: Tensor, kinds: tuple[Kind, ...], columns: Tensor) -> "Edit":
        """Return this edit with the columns of these kinds taken from another latent, in every layer too."""
        layers = (
            replace(
                layer,
                before=layer.before.masked_fill(columns, 0),
                after=layer.after.masked_fill(columns, 0),
                drag_offset=None if "geometry" in kinds else layer.drag_offset,
                slider_values=_other_than(kinds, layer.slider_values),
            )
            for layer in self.layers
        )
        return replace(
            self,
            latent=fresh.where(columns, self.latent),
            seeded=fresh.where(columns, self.seeded),
            slider_values=_other_than(kinds, self.slider_values),
            drag_offset=None if "geometry" in kinds else self.drag_offset,
            layers=tuple(layer for layer in layers if not torch.equal(layer.before, layer.after)),
        )

    def layer_for(self, mask: Mask) -> Layer:
        """Return the top layer if it has this mask, or else a new layer that changes nothing yet."""
        if self.layers and self.layers[-1].mask == mask and torch.equal(self.layers[-1].anchor, self.latent):
            return self.layers[-1]
        # It starts from whichever picture is seen through most of it.
        for seen in reversed(self.layers):
            if mask.fraction_under(seen.mask) > 0.5:
                return replace(seen, mask=mask, anchor=self.latent, before=seen.after)
        nothing = torch.zeros_like(self.latent)
        return Layer(mask, self.latent, nothing, nothing, self.drag_offset, {})


class Scope:
    """The part of an edit that a gesture changes: the whole picture or, with a mask, a layer on top."""

    def __init__(self, edit: Edit, mask: Mask | None, action: str = "") -> None:
        self.edit = edit
        self._action = action
        self._layer = None if mask is None else edit.layer_for(mask)
        self._beneath = tuple(layer for layer in edit.layers if layer is not self._layer)
        if self._layer is not None and len(self._beneath) >= MAX_LAYERS:
            raise PosableError(f"A picture holds {MAX_LAYERS} masked changes at most. Undo one first.")
        self.latent = edit.latent if self._layer is None else edit.latent + self._layer.after
        self.drag_offset = (self._layer or edit).drag_offset

    def dragged_to(self, latent: Tensor) -> Edit:
        """Return the edit in which a drag has taken this part to `latent`."""
        change = latent - self.latent
        return self.changed(latent, change if self.drag_offset is None else self.drag_offset + change)

    def changed(self, latent: Tensor, drag_offset: Tensor | None, slider_values: SliderValues | None = None) -> Edit:
        """Return the edit in which this part has a new latent. For a layer, `slider_values` are offsets."""
        values = (self._layer or self.edit).slider_values | (slider_values or {})
        if self._layer is None:
            return replace(self.edit, latent=latent, drag_offset=drag_offset, slider_values=values, action=self._action)
        after = self._layer.after + (latent - self.latent)
        layer = replace(self._layer, after=after, drag_offset=drag_offset, slider_values=values)
        return replace(self.edit, layers=(*self._beneath, layer), action=self._action)


def _other_than(kinds: tuple[Kind, ...], values: SliderValues) -> SliderValues:
    return {key: value for key, value in values.items() if key[0] not in kinds}

"""An edit as immutable data: a latent, any masked layers over it, and the photo that it is pasted into, if any."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import KINDS, Generator, Kind
from posable.core.ids import new_id
from posable.edit.masks import Mask
from posable.photo.inversion import Inversion
from posable.photo.source import Photo
from posable.pose.field import NO_FIELD, Pose
from posable.pose.sliders import Slider
from posable.subject.fields import Field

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
    slider_values: SliderValues  # how far this layer alone moves each slider
    anchor_field: Tensor = NO_FIELD  # the pose fields that go with those three latents
    field_before: Tensor = NO_FIELD
    field_after: Tensor = NO_FIELD

    @property
    def is_empty(self) -> bool:
        return _is_close(self.before, self.after) and _is_close(self.field_before, self.field_after)

    def has_anchor_field(self, pose_field: Tensor) -> bool:
        return _is_close(self.anchor_field, pose_field)

    def without_kinds(self, kinds: tuple[Kind, ...], columns: Tensor) -> "Layer":
        """Return the layer without its change to the columns of these kinds."""
        return replace(
            self,
            after=self.before.where(columns, self.after),
            field_after=self.field_before if "geometry" in kinds else self.field_after,
            drag_offset=None if "geometry" in kinds else self.drag_offset,
            slider_values=_other_than(kinds, self.slider_values),
        )

    def without_slider(self, slider: Slider) -> "Layer":
        """Return the layer without its move of one slider."""
        others = dict(self.slider_values)
        value = others.pop((slider.kind, slider.name), 0)
        after, field_after = self.after - value * slider.direction, self.field_after - value * slider.pose_field
        return replace(self, after=after, field_after=field_after, slider_values=others)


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
    origin: Tensor | None = None  # what `seeded` would be without a new pose or look; None if neither was taken
    pose_field: Tensor = NO_FIELD  # of a generator that has none in its latent
    others: tuple["Edit", ...] = ()  # the edits of the photo's other subjects
    id: str = field(default_factory=new_id, init=False)

    @property
    def parts(self) -> list["Edit"]:
        """This edit and the others of its photo, in an order that does not depend on which is selected."""
        return sorted((self, *self.others), key=lambda each: each.inversion.crop if each.inversion else ())

    def alone(self) -> "Edit":
        """Return the edit of the selected subject, without the others."""
        return replace(self, others=()) if self.others else self

    def selecting(self, other: "Edit") -> "Edit":
        """Return the same picture with one of `others` selected."""
        others = tuple(each.alone() for each in self.parts if each is not other)
        return replace(other, others=others, action="Select")

    @property
    def photo(self) -> Photo | None:
        return self.inversion.photo if self.inversion else None

    @property
    def shown_subject(self) -> Field | None:
        """The mask of the photo's subject, on the untouched photo: as corrected, or else as found."""
        return (self.subject or self.inversion.subject) if self.inversion else None

    def replaced_kinds(self, generator: Generator) -> list[Kind]:
        """Return the halves of the latent that were exchanged for another subject's."""
        own = self.seeded if self.origin is None else self.origin
        columns = {kind: generator.columns_of(kind) for kind in KINDS}
        return [kind for kind in KINDS if not _is_close(own[:, columns[kind]], self.seeded[:, columns[kind]])]

    def is_untouched(self, generator: Generator) -> bool:
        """Tell whether the picture is still as its seed, latent or photo gave it."""
        is_changed = self.layers or self.pose_field.any() or self.replaced_kinds(generator)
        return torch.equal(self.latent, self.seeded) and not is_changed

    def redrawn(self, fresh: Tensor, kinds: tuple[Kind, ...], columns: Tensor) -> "Edit":
        """Return this edit with the columns of these kinds taken from another latent, in every layer too."""
        layers = (
            replace(
                layer,
                before=layer.before.masked_fill(columns, 0),
                field_before=NO_FIELD if "geometry" in kinds else layer.field_before,
            ).without_kinds(kinds, columns)
            for layer in self.layers
        )
        origin = self.seeded if self.origin is None else self.origin
        return replace(
            self,
            latent=fresh.where(columns, self.latent),
            seeded=fresh.where(columns, self.seeded),
            slider_values=_other_than(kinds, self.slider_values),
            drag_offset=None if "geometry" in kinds else self.drag_offset,
            pose_field=NO_FIELD if "geometry" in kinds else self.pose_field,
            layers=tuple(layer for layer in layers if not layer.is_empty),
            origin=None if kinds == KINDS else origin,
        )

    def undone_within(self, mask: Mask | None, undo: Callable[[Layer], Layer]) -> "Edit":
        """Return the edit in which one feature is the same all over a mask, so that it can be set there.

        `undo` takes that feature's change out of a layer. It is applied wherever a layer covers only part of the mask.
        """
        if mask is None:
            return self
        layers = []
        shifts: list[tuple[Tensor, Tensor]] = []  # a picture that is no longer seen, and the way to the one that is
        for layer in self.layers:
            undone = layer if mask.is_within(layer.mask) else undo(layer)
            if layer.mask.is_within(mask):
                shift = next((way for seen, way in reversed(shifts) if _is_close(seen, layer.before)), 0)
                undone = replace(undone, before=undone.before + shift, after=undone.after + shift)
                layers += [] if undone.is_empty else [undone]
            elif not _ends_alike(undone, layer) and layer.mask.overlaps(mask):
                moves = {key: value for key, value in layer.slider_values.items() if key not in undone.slider_values}
                outside = replace(layer, mask=layer.mask.without(mask), before=undone.after, slider_values=moves)
                outside = replace(outside, field_before=undone.field_after)
                layers += [outside] if undone.is_empty else [undone, outside]
            else:
                layers.append(undone := layer)
            shifts.append((layer.after, undone.after - layer.after))
        return replace(self, layers=tuple(layers))

    def slider_offsets(self, mask: Mask) -> SliderValues:
        """Return how far layers have moved each slider in a mask. If that varies, it is where the last one moved it."""
        offsets: SliderValues = {}
        for count, layer in enumerate(self.layers, 1):
            if layer.slider_values and max(mask.fraction_under(layer.mask), layer.mask.fraction_under(mask)) > 0.5:
                part = Mask(layer.mask.painted & mask.painted)
                beneath = [each for each in self.layers[: count - 1] if part.fraction_under(each.mask) > 0.5]
                total = _summed([*beneath, layer])
                offsets |= {key: total[key] for key in layer.slider_values}
        return offsets

    def layer_for(self, mask: Mask) -> Layer:
        """Return the top layer if it has this mask, or else a new layer that changes nothing yet."""
        for top in self.layers[-1:]:
            if top.mask == mask and torch.equal(top.anchor, self.latent) and top.has_anchor_field(self.pose_field):
                return top
        # It starts from whichever picture is seen through most of it.
        for seen in reversed(self.layers):
            if mask.fraction_under(seen.mask) > 0.5:
                layer = replace(seen, before=seen.after, field_before=seen.field_after, slider_values={})
                return replace(layer, mask=mask, anchor=self.latent, anchor_field=self.pose_field)
        nothing = torch.zeros_like(self.latent)
        return Layer(mask, self.latent, nothing, nothing, self.drag_offset, {}, self.pose_field)

    def pose_in(self, mask: Mask | None) -> Pose:
        """Return the pose of the whole picture, or that which is seen through a mask."""
        if mask is None:
            latent, drag_offset, pose_field = self.latent, self.drag_offset, self.pose_field
        else:
            layer = self.layer_for(mask)
            latent, drag_offset = self.latent + layer.after, layer.drag_offset
            pose_field = self.pose_field + layer.field_after
        return Pose(latent, torch.zeros_like(latent) if drag_offset is None else drag_offset, pose_field)


class Scope:
    """The part of an edit that a gesture changes: the whole picture or, with a mask, a layer on top."""

    def __init__(self, edit: Edit, mask: Mask | None, action: str = "") -> None:
        self.edit = edit
        self._action = action
        self._layer = None if mask is None else edit.layer_for(mask)
        self._beneath = tuple(layer for layer in edit.layers if layer is not self._layer)
        if self._layer is not None and len(self._beneath) >= MAX_LAYERS:
            raise PosableError(f"A picture holds {MAX_LAYERS} masked changes at most. Undo one first.")
        self.pose = edit.pose_in(mask)
        self.latent = self.pose.latent
        self.drag_offset = (self._layer or edit).drag_offset

    def unchanged(self) -> Edit:
        """Return the edit as a new step, for a gesture that gained nothing."""
        return replace(self.edit, action=self._action)

    def posed(self, pose: Pose) -> Edit:
        """Return the edit in which a drag has given this part a new pose."""
        return self.with_field(self.changed(pose.latent, pose.drag_offset), pose.field)

    def with_field(self, edit: Edit, pose_field: Tensor) -> Edit:
        """Return an edit that `changed` gave, in which this part has a new pose field too."""
        if self._layer is None:
            return replace(edit, pose_field=pose_field)
        layer = replace(edit.layers[-1], field_after=self._layer.field_after + (pose_field - self.pose.field))
        return replace(edit, layers=(*self._beneath, layer))

    def changed(self, latent: Tensor, drag_offset: Tensor | None, slider_values: SliderValues | None = None) -> Edit:
        """Return the edit in which this part has a new latent. For a layer, `slider_values` are offsets."""
        given = slider_values or {}
        if self._layer is None:
            values = self.edit.slider_values | given
            return replace(self.edit, latent=latent, drag_offset=drag_offset, slider_values=values, action=self._action)
        beneath = _summed(layer for layer in self._beneath if given and self._layer.mask.is_within(layer.mask))
        values = self._layer.slider_values | {key: value - beneath.get(key, 0) for key, value in given.items()}
        after = self._layer.after + (latent - self.latent)
        layer = replace(self._layer, after=after, drag_offset=drag_offset, slider_values=values)
        return replace(self.edit, layers=(*self._beneath, layer), action=self._action)


def offsets_throughout(edit: Edit, mask: Mask) -> SliderValues:
    """Return how far the layers that cover all of a mask have moved each slider."""
    return _summed(layer for layer in edit.layers if mask.is_within(layer.mask))


def _summed(layers: Iterable[Layer]) -> SliderValues:
    total: SliderValues = {}
    for layer in layers:
        total |= {key: total.get(key, 0) + value for key, value in layer.slider_values.items()}
    return total


def _is_close(one: Tensor, other: Tensor) -> bool:
    """Tell whether two latents differ by no more than rounding."""
    return torch.allclose(one, other, atol=1e-5)


def _ends_alike(one: Layer, other: Layer) -> bool:
    return torch.equal(one.after, other.after) and _is_close(one.field_after, other.field_after)


def _other_than(kinds: tuple[Kind, ...], values: SliderValues) -> SliderValues:
    return {key: value for key, value in values.items() if key[0] not in kinds}

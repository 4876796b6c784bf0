"""Working out what an edit does to its photo's subject: each layer's change of pose, and then the change of look."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from posable.edit.layering import drawn_for, layer_weights
from posable.edit.looks import Looks
from posable.edit.masks import inner_weights
from posable.edit.state import Edit
from posable.photo.change import Change
from posable.photo.inversion import Inversion
from posable.photo.motion import shown_at
from posable.photo.paste_back import PasteBack
from posable.pose.drawing import Drawing, PictureCache
from posable.pose.field import Pose
from posable.pose.solver import Witness
from posable.subject.fields import Field

_Posed = tuple[np.ndarray, np.ndarray | None]  # a flow and its paint


class PhotoChanges:
    """Gives the changes that edits make to one subject of a photo, and keeps what the next is likely to need again."""

    def __init__(self, inversion: Inversion, subject: Field | None, drawing: Drawing, untuned: PictureCache) -> None:
        """`drawing` has the photo's generator. Looks come from `untuned`, as tuning spoils all but the photo's own."""
        self.paste_back = PasteBack(inversion, subject, drawing, untuned)
        self._inversion = inversion
        self._drawing = drawing
        self._untuned = untuned
        self._geometry = inversion.untuned.columns_of("geometry")
        self._looks: Looks | None = None
        self._last: tuple[str, Change] | None = None
        self._kept: dict[tuple[bytes, bool], _Posed] = {}

    def is_for(self, edit: Edit) -> bool:
        return edit.inversion is self._inversion and edit.shown_subject is self.paste_back.subject

    def change(self, edit: Edit, sketch: PictureCache | None = None) -> Change:
        """Return what an edit does to the photo. `sketch` draws it more quickly."""
        if sketch is None and self._last and self._last[0] == edit.id:
            return self._last[1]
        posed = pose_of(edit)
        weights = layer_weights(posed, sketch or self._drawing.picture, self._geometry)
        change = self._posed(posed, weights, sketch)
        if self._has_new_look(edit):
            self._looks = self._looks or Looks(self._inversion, edit.shown_subject, self._untuned)
            change = change._replace(recolouring=self._looks.recolouring(edit, change.carried, weights))
        if sketch is None:
            self._last = edit.id, change
        return change

    def witness(self, start: Pose, points: Tensor) -> Witness:
        """Return what tells where the photo shows some points of one pose in another."""
        layers = self.paste_back.layers

        def flow_of(pose: Pose) -> Field:
            own_look = pose.latent.where(self._geometry, self._inversion.latent)
            return Field(self.paste_back.flow(pose._replace(latent=own_look)), layers.moving.box)

        places = points.float().numpy()[None]
        sources = places + flow_of(start).at(places)
        is_moving = layers.moving.at(sources) * (1 - layers.front.at(sources)) > 0.5
        can_move = torch.from_numpy(is_moving & (layers.following.at(sources) > 0.5)).float().T

        def seen(pose: Pose) -> tuple[Tensor, Tensor]:
            found = np.where(is_moving[..., None], shown_at(flow_of(pose), sources), places)
            return torch.from_numpy(found[0]), can_move

        return seen

    def _posed(self, edit: Edit, weights: Sequence[np.ndarray], sketch: PictureCache | None) -> Change:
        earlier, self._kept = self._kept, {}

        def posed(latent: Tensor, drag_offset: Tensor | None, field: Tensor) -> _Posed:
            pose = Pose(latent, 0 * latent if drag_offset is None else drag_offset, field)
            key = b"".join(each.cpu().numpy().tobytes() for each in pose), sketch is None
            self._kept[key] = self._kept.get(key) or earlier.get(key) or self.paste_back.posed(pose, sketch)
            return self._kept[key]

        layers = self.paste_back.layers
        grid, crop = layers.moving, self._inversion.crop.box
        flow, paint = posed(edit.latent, edit.drag_offset, edit.pose_field)
        offsets: dict[bytes, Tensor | None] = {}  # of each layer's pose, from which another may start
        for layer, mask in zip(edit.layers, weights, strict=True):
            key = layer.before.cpu().numpy().tobytes()
            first = offsets.get(key, edit.drag_offset)
            offsets[layer.after.cpu().numpy().tobytes()] = layer.drag_offset
            before = posed(edit.latent + layer.before, first, edit.pose_field + layer.field_before)
            after = posed(edit.latent + layer.after, layer.drag_offset, edit.pose_field + layer.field_after)
            flow = flow + _within(mask, grid)[..., None] * (after[0] - before[0])
            for sign, each in ((-1, before[1]), (1, after[1])):
                if each is not None:
                    part = sign * _within(mask, Field(each, crop))[..., None] * each
                    paint = part if paint is None else paint + part
        return Change(
            layers, Field(flow, grid.box) if flow.any() else None, None if paint is None else Field(paint, crop)
        )

    def _has_new_look(self, edit: Edit) -> bool:
        return any(((latent - self._inversion.latent) * ~self._geometry).any() for latent, _ in drawn_for(edit))


def pose_of(edit: Edit) -> Edit:
    """Return the edit of a photo with the photo's own look, in every layer too."""
    assert edit.inversion is not None
    geometry = edit.inversion.untuned.columns_of("geometry")
    layers = (replace(each, before=each.before * geometry, after=each.after * geometry) for each in edit.layers)
    return replace(edit, latent=edit.latent.where(geometry, edit.inversion.latent), layers=tuple(layers))


def _within(mask: np.ndarray, grid: Field) -> np.ndarray:
    return inner_weights(mask, grid.density).on(grid.box, grid.size)

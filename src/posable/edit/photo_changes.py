"""Working out what an edit does to its photo: the change of pose, and then the change of look."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.core.pictures import without_alpha
from posable.edit.layering import drawn_for, layer_weights, layered
from posable.edit.looks import Looks
from posable.edit.state import Edit
from posable.photo.change import Change, LayerPictures, change_between
from posable.photo.features import to_picture
from posable.photo.inversion import Inversion
from posable.photo.surroundings import confined, distances_from, extended, held_at_edges
from posable.pose.cost import COARSE_SIZE, is_large, sketch_size
from posable.pose.drawing import PictureCache
from posable.pose.feature_flow import chained_flow
from posable.pose.flows import composed
from posable.subject.fields import Field
from posable.subject.frame import cut

_FLOW_STEPS = 6
_SKETCH_FLOW_STEPS = 3


class PasteBack:
    """Gives the changes that edits make to one photo, and keeps what the next edit is likely to need again."""

    def __init__(self, inversion: Inversion, picture: PictureCache, untuned: PictureCache) -> None:
        """`picture` draws with the photo's generator. Looks come from `untuned`, as tuning spoils all but its own."""
        self.inversion = inversion
        self._picture = picture
        self._untuned = untuned
        self._geometry = inversion.untuned.columns_of("geometry")
        self._redrawing = _Redrawing(inversion) if is_large(inversion.generator) else None
        self._looks: Looks | None = None
        self._last: tuple[str, Change] | None = None

    def change(self, edit: Edit, sketch: PictureCache | None = None) -> Change:
        """Return the motion and the colour by which an edit differs from the photo. `sketch` draws it more quickly."""
        if sketch is None and self._last and self._last[0] == edit.id:
            return self._last[1]
        frame = self.inversion.frame
        size = self.inversion.photo.size
        draw = sketch or self._picture
        with draw.drawing_edit():
            weights = layer_weights(pose_of(edit), draw, self._geometry)
            change = extended(self._within_frame(edit, draw, weights), frame, size)
            if subject := edit.shown_subject:
                if change.flow.any():
                    change = held_at_edges(confined(change, distances_from(subject, change)), frame, size)
                change = change._replace(recolouring=self._recolouring(edit, subject, change, weights))
        if sketch is None:
            self._last = edit.id, change
        return change

    def _within_frame(self, edit: Edit, draw: PictureCache, weights: Sequence[np.ndarray]) -> Change:
        """Return the change of the generator's picture, without the new look if the photo has a subject to take it."""
        is_sketch = draw is not self._picture
        posed = pose_of(edit)
        poses = list(layered(posed, draw, weights))
        wholes = poses
        # A sketch knows only one appearance.
        if edit.shown_subject is None and not is_sketch and self._has_new_look(edit):
            new = layered(edit, self._untuned, layer_weights(edit, self._untuned, self._geometry))
            old = layered(posed, self._untuned, weights)
            wholes = [pose + (after - before) for pose, after, before in zip(poses, new, old, strict=True)]
        fitted = _values(draw(self.inversion.latent))
        areas = [each[..., None] > 0 for each in (np.ones(fitted.shape[:2]), *weights)]
        pictures = [*map(LayerPictures, map(_values, poses), map(_values, wholes), areas, [None] * len(areas))]
        if self._redrawing is None:
            return change_between(fitted, pictures)
        return self._redrawing.change(posed, fitted, pictures, weights, is_sketch=is_sketch)

    def _recolouring(self, edit: Edit, subject: Field, change: Change, weights: Sequence[np.ndarray]) -> Field | None:
        if not self._has_new_look(edit):
            return None
        if self._looks is None or self._looks.subject is not subject:
            self._looks = Looks(self.inversion, subject, self._untuned)
        return self._looks.recolouring(edit, change.motion_at(subject), weights)

    def _has_new_look(self, edit: Edit) -> bool:
        return any(((latent - self.inversion.latent) * ~self._geometry).any() for latent, _ in drawn_for(edit))


def pose_of(edit: Edit) -> Edit:
    """Return the edit of a photo with the photo's own look, in every layer too."""
    assert edit.inversion is not None
    geometry = edit.inversion.untuned.columns_of("geometry")
    layers = (replace(each, before=each.before * geometry, after=each.after * geometry) for each in edit.layers)
    return replace(edit, latent=edit.latent.where(geometry, edit.inversion.latent), layers=tuple(layers))


class _Redrawing:
    """The way of a large generator, whose flow is chained on its features, and whose picture may replace the photo."""

    def __init__(self, inversion: Inversion) -> None:
        self._inversion = inversion
        generator = inversion.generator
        self._flows = PictureCache(partial(_flow, generator, inversion.latent, sketch_size(generator), _FLOW_STEPS))
        self._sketch_flows = PictureCache(partial(_flow, generator, inversion.latent, COARSE_SIZE, _SKETCH_FLOW_STEPS))

    def change(
        self,
        posed: Edit,
        fitted: np.ndarray,
        pictures: Sequence[LayerPictures],
        weights: Sequence[np.ndarray],
        *,
        is_sketch: bool,
    ) -> Change:
        """Return the change from the fitted picture to these, which are the edit's up to each of its layers."""
        height, width, channels = fitted.shape
        flows = self._layered_flows(posed, self._sketch_flows if is_sketch else self._flows, weights, width, height)
        pictures = [each._replace(flow=flow) for each, flow in zip(pictures, flows, strict=True)]
        photo = self._inversion.photo
        pixels = photo.preview if is_sketch else photo.pixels
        frame = self._inversion.frame.scaled(photo.size, (pixels.shape[1], pixels.shape[0]))
        seen = to_picture(cut(pixels, frame, (width, height)), channels, torch.device("cpu"))
        return change_between(fitted, pictures, _values(seen))

    @staticmethod
    def _layered_flows(
        posed: Edit, flows: PictureCache, weights: Sequence[np.ndarray], width: int, height: int
    ) -> Iterator[np.ndarray]:
        """Yield the flow, in pixels, from the edit's picture up to each of its layers back to the fitted picture."""

        def enlarged(latent: Tensor, field: Tensor) -> Tensor:
            flow = flows(latent, field).numpy() * max(height, width)
            return torch.from_numpy(cv2.resize(flow, (width, height), interpolation=cv2.INTER_CUBIC))

        with flows.drawing_edit():
            yield from (flow.numpy() for flow in layered(posed, enlarged, [each[..., None] for each in weights]))


def _flow(generator: Generator, fitted: Tensor, size: int, steps: int, latent: Tensor, field: Tensor) -> Tensor:
    """Return the normalised flow [h, w, 2] from a pose's picture to the fitted one, on features of this size."""
    flow = torch.zeros(1, 1, 2)
    if not torch.equal(latent, fitted):
        flow = chained_flow(partial(generator.features, size=size), latent, fitted, steps)
    return composed(field, flow.permute(2, 0, 1)).permute(1, 2, 0).contiguous() if field.any() else flow


def _values(picture: Tensor) -> np.ndarray:
    return (without_alpha(picture)[0].clamp(-1, 1) * 127.5 + 127.5).permute(1, 2, 0).contiguous().cpu().numpy()

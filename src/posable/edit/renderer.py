"""Turning an edit into an image: its layers are blended, and the result is composited into its photo."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.analysis.cost import COARSE_SIZE, sketch_size
from posable.analysis.feature_flow import chained_flow
from posable.analysis.pose_space import is_large_stylegan
from posable.analysis.sketch import Sketcher, without_grid
from posable.core.generator import Generator
from posable.core.pictures import to_images, without_alpha
from posable.edit.drawing import PictureCache, StageRunner
from posable.edit.photo.change import Change, LayerPictures, change_between
from posable.edit.photo.compositing import composite
from posable.edit.photo.features import to_picture
from posable.edit.photo.frame import cut
from posable.edit.state import Edit, Layer
from posable.perception.flow import dis_flow

_FLOW_STEPS = 6
_SKETCH_FLOW_STEPS = 3


class Renderer:
    """Draws edits with one generator. `picture` and `features` give those of a single latent, from caches."""

    def __init__(self, generator: Generator, untuned: "Renderer | None" = None) -> None:
        """`untuned` is the model's own renderer, if `generator` is a copy that was tuned to a photo."""
        self.generator = generator
        self._untuned = untuned
        self._geometry = generator.columns_of("geometry")
        runner = StageRunner(generator)
        self.picture = PictureCache(runner.picture)
        self.features = runner.features
        self._sketches: tuple[Tensor, PictureCache] | None = None

    def for_edit(self, edit: Edit) -> "Renderer":
        """Return the renderer whose generator draws this edit, which may be this one."""
        plain = self._untuned or self
        generator = edit.inversion.generator if edit.inversion else plain.generator
        return next((each for each in (self, plain) if each.generator is generator), None) or Renderer(generator, plain)

    def has_drawn(self, edit: Edit) -> bool:
        """Return whether the edit's full pictures are in the cache."""
        return all(latent in self.picture for latent in _latents(edit))

    def sketcher(self, like: Tensor) -> PictureCache:
        """Return a cheap stand-in for `picture`, for latents that differ from `like` only in geometry."""
        if self._sketches is None or not torch.equal(self._sketches[0], like):
            size = sketch_size(self.generator)
            features = self.features
            sketch = Sketcher(self.picture(like), features(like, size))
            self._sketches = like, PictureCache(lambda latent: sketch(features(latent, size)))
        return self._sketches[1]

    def image(self, edit: Edit, sketch: PictureCache | None = None, *, preview: bool = False) -> Image.Image:
        """Draw an edit in 8-bit sRGB. `sketch` takes the place of `picture`, and `preview` scales a photo down."""
        if edit.inversion is None:
            draw = sketch or self.picture
            with draw.drawing_edit():
                *_, picture = self._layered(edit, draw)
            return to_images(without_grid(picture) if sketch else picture)[0]
        photo = edit.inversion.photo
        pixels = photo.preview if preview else photo.pixels
        size = pixels.shape[1], pixels.shape[0]
        frame = edit.inversion.frame.scaled(photo.size, size)
        return Image.fromarray(composite(pixels, frame, self.change(edit, sketch), fast=size != photo.size))

    def change(self, edit: Edit, sketch: PictureCache | None = None) -> Change:
        """Return the motion and the colour by which an edit of a photo differs from the picture fitted to it."""
        assert edit.inversion is not None
        fitted = edit.inversion.latent
        geometry = self._geometry
        layers = (replace(each, before=each.before * geometry, after=each.after * geometry) for each in edit.layers)
        posed = replace(edit, latent=edit.latent.where(geometry, fitted), layers=tuple(layers))
        draw = sketch or self.picture
        with draw.drawing_edit():
            poses = list(self._layered(posed, draw))
            looks = poses
            # A sketch knows only one appearance.
            if sketch is None and any(((latent - fitted) * ~geometry).any() for latent in _latents(edit)):
                # Tuning spoils every look but the photo's own.
                plain = (self._untuned or self).picture
                pairs = zip(self._layered(edit, plain), self._layered(posed, plain), strict=True)
                looks = [pose + (new - old) for pose, (new, old) in zip(poses, pairs, strict=True)]
            unedited = _values(draw(fitted))
            masks = (self._weights(layer, posed.latent, draw) > 0 for layer in posed.layers)
            areas = [area[..., None] for area in (np.ones(unedited.shape[:2], bool), *masks)]
            is_redrawn = is_large_stylegan(self.generator)
            flows = self._flows(posed, fitted, draw, is_sketch=sketch is not None) if is_redrawn else repeat(None)
            layered = [*map(LayerPictures, map(_values, poses), map(_values, looks), areas, flows)]
        if not is_redrawn:
            return change_between(unedited, layered)
        photo = edit.inversion.photo
        pixels = photo.preview if sketch else photo.pixels
        frame = edit.inversion.frame.scaled(photo.size, (pixels.shape[1], pixels.shape[0]))
        seen = to_picture(cut(pixels, frame, (unedited.shape[1], unedited.shape[0])), unedited.shape[2], fitted.device)
        return change_between(unedited, layered, _values(seen))

    def _flows(self, edit: Edit, fitted: Tensor, draw: PictureCache, *, is_sketch: bool) -> Iterator[np.ndarray]:
        """Yield the flow, in pixels, from each of the pictures of `_layered` back to the fitted picture."""
        height, width = draw(fitted).shape[2:]
        features = partial(self.generator.features, size=COARSE_SIZE if is_sketch else sketch_size(self.generator))

        def flow_of(change: Tensor | float) -> np.ndarray:
            if torch.equal(latent := edit.latent + change, fitted):
                return np.zeros((height, width, 2), np.float32)
            flow = chained_flow(features, latent, fitted, _SKETCH_FLOW_STEPS if is_sketch else _FLOW_STEPS)
            flow = flow.nan_to_num(0, 0, 0).contiguous().cpu() * max(height, width)
            return cv2.resize(flow.numpy(), (width, height), interpolation=cv2.INTER_CUBIC)

        yield (result := flow_of(0))
        for layer in edit.layers:
            weights = self._weights(layer, edit.latent, draw)[..., None]
            yield (result := result + weights * (flow_of(layer.after) - flow_of(layer.before)))

    def _layered(self, edit: Edit, draw: PictureCache) -> Iterator[Tensor]:
        """Yield the edit's picture without layers, and then with each further layer."""
        yield (result := draw(edit.latent))
        for layer in edit.layers:
            change = draw(edit.latent + layer.after) - draw(edit.latent + layer.before)
            yield (result := result + result.new_tensor(self._weights(layer, edit.latent, draw)) * change)

    def _weights(self, layer: Layer, latent: Tensor, draw: PictureCache) -> np.ndarray:
        """Return the layer's feathered mask, carried along by whatever has moved the picture since it was painted."""
        now = draw(latent)
        height, width = now.shape[2:]
        weights = cv2.resize(layer.mask.weights, (width, height), interpolation=cv2.INTER_AREA)
        then = layer.anchor.where(self._geometry, latent)
        if torch.equal(then, latent):
            return weights
        moved, painted_on = to_images(without_alpha(torch.cat([now, draw(then)])))
        back = cv2.resize(dis_flow(moved, painted_on), (width, height)) * max(width, height)
        across, down = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
        return cv2.remap(
            weights, across + back[..., 0], down + back[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )


def _latents(edit: Edit) -> list[Tensor]:
    return [edit.latent, *(edit.latent + layer.after for layer in edit.layers)]


def _values(picture: Tensor) -> np.ndarray:
    return (without_alpha(picture)[0].clamp(-1, 1) * 127.5 + 127.5).permute(1, 2, 0).contiguous().cpu().numpy()

"""Drawing one editor's pictures, with no more work than each change needs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.analysis.cost import motion_size
from posable.analysis.sketch import Sketcher
from posable.core.generator import Activations, Generator
from posable.core.pictures import to_images
from posable.edit.photo.compositing import Change, Look, change_between, pasted
from posable.edit.state import Edit, Layer
from posable.perception.flow import dis_flow

_LARGEST_KEPT_MAP = 1 << 22  # values
_SPARE_PICTURES = 3  # kept beyond those that the last edit needed

Draw = Callable[[Tensor], Tensor]


class Renderer:
    def __init__(self, generator: Generator, untuned: "Renderer | None" = None) -> None:
        """`untuned` is the model's own renderer, if `generator` is a copy that was tuned to a photo."""
        self.generator, self._untuned = generator, untuned
        self._geometry = generator.columns_of("geometry")
        self._latent: Tensor | None = None
        self._states: list[Activations] = []  # of the early stages, for that latent
        self._pictures: dict[bytes, Tensor] = {}  # the one used last comes last
        self._needed: set[bytes] = set()  # by the last edit
        self._sketcher: tuple[bytes, Sketcher] | None = None

    def suiting(self, edit: Edit) -> "Renderer":
        """The renderer that draws this edit, which may be this one."""
        plain = self._untuned or self
        generator = edit.fit.generator if edit.fit else plain.generator
        return next((each for each in (self, plain) if each.generator is generator), None) or Renderer(generator, plain)

    def picture(self, latent: Tensor) -> Tensor:
        key = _key(latent)
        picture = self._pictures.pop(key, None)
        if picture is None:
            picture = self._run(latent, len(self.generator.stages) - 1).picture
            assert picture is not None
        self._pictures[key] = picture
        for spare in [each for each in self._pictures if each not in self._needed][:-_SPARE_PICTURES]:
            del self._pictures[spare]
        return picture

    def has_drawn(self, edit: Edit) -> bool:
        """Whether its pictures are at hand in full."""
        return all(_key(latent) in self._pictures for latent in _latents(edit))

    def features(self, latent: Tensor, size: int) -> Tensor:
        index = self.generator.stage_at(size)
        return self.generator.aligned(index, self._run(latent, index))

    def sketcher(self, like: Tensor) -> Draw:
        """A cheap stand-in for `picture`, for latents that differ from this one only in geometry."""
        size = motion_size(self.generator)
        if self._sketcher is None or self._sketcher[0] != _key(like):
            self._sketcher = _key(like), Sketcher(self.picture(like), self.features(like, size))
        sketch = self._sketcher[1]
        return lambda latent: sketch(self.features(latent, size))

    def image(self, edit: Edit, sketch: Draw | None = None, *, preview: bool = False) -> Image.Image:
        """The edit with its layers, pasted into its photo if it has one. `sketch` takes the place of `picture`."""
        drawn: dict[bytes, Tensor] = {}

        def once(latent: Tensor) -> Tensor:
            if (key := _key(latent)) not in drawn:
                if sketch is None:
                    self._needed.add(key)
                drawn[key] = (sketch or self.picture)(latent)
            return drawn[key]

        if edit.fit is None:
            *_, picture = self._layered(edit, once)
            result = to_images(picture)[0]
        else:
            photo, change = edit.fit.photo, self._change(edit, edit.fit.latent, once, is_sketch=sketch is not None)
            pixels = photo.preview if preview else photo.pixels
            frame = edit.fit.frame.scaled(photo.size, (pixels.shape[1], pixels.shape[0]))
            result = Image.fromarray(pasted(pixels, frame, change, hurried=pixels is not photo.pixels))
        if sketch is None:
            self._needed = set(drawn)
        return result

    def _change(self, edit: Edit, fitted: Tensor, draw: Draw, *, is_sketch: bool) -> Change:
        geometry = self._geometry
        layers = (replace(each, before=each.before * geometry, after=each.after * geometry) for each in edit.layers)
        posed = replace(edit, latent=edit.latent.where(geometry, fitted), layers=tuple(layers))
        poses = list(self._layered(posed, draw))
        looks = poses
        # A sketch knows only one appearance.
        if not is_sketch and any(((latent - fitted) * ~geometry).any() for latent in _latents(edit)):
            # Tuning spoils every look but the photo's own.
            plain = self._untuned.picture if self._untuned else draw
            pairs = zip(self._layered(edit, plain), self._layered(posed, plain), strict=True)
            looks = [pose + (new - old) for pose, (new, old) in zip(poses, pairs, strict=True)]
        return change_between(_values(draw(fitted)), [*map(Look, map(_values, poses), map(_values, looks))])

    def _layered(self, edit: Edit, draw: Draw) -> Iterator[Tensor]:
        """The picture without layers, and then with each one more."""
        yield (result := draw(edit.latent))
        for layer in edit.layers:
            change = draw(edit.latent + layer.after) - draw(edit.latent + layer.before)
            yield (result := result + result.new_tensor(self._weights(layer, edit.latent, draw)) * change)

    def _weights(self, layer: Layer, latent: Tensor, draw: Draw) -> np.ndarray:
        """The layer's mask, carried along by whatever has moved the picture since it was painted."""
        now, then = draw(latent), layer.anchor.where(self._geometry, latent)
        height, width = now.shape[2:]
        weights = cv2.resize(layer.mask.weights, (width, height), interpolation=cv2.INTER_AREA)
        if torch.equal(then, latent):
            return weights
        moved, painted_on = to_images(torch.cat([now, draw(then)]))
        back = cv2.resize(dis_flow(moved, painted_on), (width, height)) * max(width, height)
        across, down = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
        return cv2.remap(
            weights, across + back[..., 0], down + back[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )

    @torch.no_grad()
    def _run(self, latent: Tensor, last: int) -> Activations:
        """The result of a stage. Stages that read nothing that has changed since the last call are not run again."""
        stages, kept = self.generator.stages, self._states
        if self._latent is not None and len(changed := (latent != self._latent)[0].nonzero()):
            kept = kept[: sum(stage.reads <= int(changed[0]) for stage in stages)]
        self._latent, self._states = latent, kept
        if last < len(kept):
            return kept[last]
        first = len(kept)
        for index, state in enumerate(islice(self.generator.run(latent, tuple(kept)), last + 1 - first), first):
            if index == len(kept) and state.features.numel() <= _LARGEST_KEPT_MAP:
                kept.append(state)
        return state


def _latents(edit: Edit) -> list[Tensor]:
    return [edit.latent, *(edit.latent + layer.after for layer in edit.layers)]


def _key(latent: Tensor) -> bytes:
    return (latent + 0.0).cpu().numpy().tobytes()  # adding zero makes -0.0 and 0.0 alike


def _values(picture: Tensor) -> np.ndarray:
    return (picture[0].clamp(-1, 1) * 127.5 + 127.5).permute(1, 2, 0).contiguous().cpu().numpy()

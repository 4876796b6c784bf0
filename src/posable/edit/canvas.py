"""Drawing one editor's pictures, with no more work than each change needs."""

from collections.abc import Callable
from itertools import islice

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.core.generator import Activations, Generator
from posable.core.pictures import to_images
from posable.edit.effort import motion_size
from posable.edit.sketch import Sketcher
from posable.edit.state import Edit, Layer
from posable.perception.flow import dis_flow

_LARGEST_KEPT_MAP = 1 << 22  # values


class Canvas:
    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self._geometry = generator.columns_of("geometry")
        self._latent: Tensor | None = None
        self._states: list[Activations] = []  # of the early stages, for that latent
        self._pictures: dict[bytes, Tensor] = {}  # those of the last edit
        self._latest: dict[bytes, Tensor] = {}  # and the latest one drawn
        self._sketcher: tuple[bytes, Sketcher] | None = None

    def picture(self, latent: Tensor) -> Tensor:
        key = _key(latent)
        if key not in self._pictures and key not in self._latest:
            picture = self._run(latent, len(self.generator.stages) - 1).picture
            assert picture is not None
            self._latest = {key: picture}
        return (self._pictures | self._latest)[key]

    def has_drawn(self, edit: Edit) -> bool:
        """Whether its pictures are at hand in full."""
        latents = [edit.latent, *(edit.latent + layer.after for layer in edit.layers)]
        return all(_key(latent) in self._pictures or _key(latent) in self._latest for latent in latents)

    def features(self, latent: Tensor, size: int) -> Tensor:
        index = self.generator.stage_at(size)
        return self.generator.aligned(index, self._run(latent, index))

    def sketcher(self, like: Tensor) -> Callable[[Tensor], Tensor]:
        """A cheap stand-in for `picture`, for latents that differ from this one only in geometry."""
        size = motion_size(self.generator)
        if self._sketcher is None or self._sketcher[0] != _key(like):
            self._sketcher = _key(like), Sketcher(self.picture(like), self.features(like, size))
        sketch = self._sketcher[1]
        return lambda latent: sketch(self.features(latent, size))

    def image(self, edit: Edit, draw: Callable[[Tensor], Tensor] | None = None) -> Image.Image:
        """The edit with its layers. `draw` takes the place of `picture`."""
        drawn: dict[bytes, Tensor] = {}

        def once(latent: Tensor) -> Tensor:
            if (key := _key(latent)) not in drawn:
                drawn[key] = (draw or self.picture)(latent)
            return drawn[key]

        if draw is None:  # the latest picture is likely among these, and the first that is not would push it out
            self._pictures |= self._latest
        result = once(edit.latent)
        for layer in edit.layers:
            change = once(edit.latent + layer.after) - once(edit.latent + layer.before)
            result = result + result.new_tensor(self._weights(layer, edit.latent, once)) * change
        if draw is None:
            self._pictures = drawn
        return to_images(result)[0]

    def _weights(self, layer: Layer, latent: Tensor, draw: Callable[[Tensor], Tensor]) -> np.ndarray:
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


def _key(latent: Tensor) -> bytes:
    return (latent + 0.0).cpu().numpy().tobytes()  # adding zero makes -0.0 and 0.0 alike

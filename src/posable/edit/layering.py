"""Blending an edit's masked layers over its picture."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from posable.core.pictures import to_images, without_alpha
from posable.edit.state import Edit
from posable.perception.flow import dis_flow, warped

Draw = Callable[[Tensor], Tensor]  # from a latent to maps [..., h, w]


def latents_of(edit: Edit) -> list[Tensor]:
    """Return the edit's latent, and that which each of its layers shows."""
    return [edit.latent, *(edit.latent + layer.after for layer in edit.layers)]


def layered(edit: Edit, draw: Draw, weights: Sequence[np.ndarray]) -> Iterator[Tensor]:
    """Yield what `draw` gives for the edit without layers, and then with each further layer under its weights."""
    yield (result := draw(edit.latent))
    for layer, mask in zip(edit.layers, weights, strict=True):
        change = draw(edit.latent + layer.after) - draw(edit.latent + layer.before)
        yield (result := result + result.new_tensor(mask) * change)


def layer_weights(edit: Edit, draw: Draw, geometry: Tensor) -> list[np.ndarray]:
    """Return each layer's feathered mask, carried along by whatever has moved the picture since it was painted.

    `geometry` marks the latent's columns of that kind.
    """
    masks = []
    for layer in edit.layers:
        now = draw(edit.latent)
        height, width = now.shape[2:]
        weights = cv2.resize(layer.mask.weights, (width, height), interpolation=cv2.INTER_AREA)
        then = layer.anchor.where(geometry, edit.latent)
        if not torch.equal(then, edit.latent):
            moved, painted_on = to_images(without_alpha(torch.cat([now, draw(then)])))
            weights = warped(weights, cv2.resize(dis_flow(moved, painted_on), (width, height)) * max(width, height))
        masks.append(weights)
    return masks

"""Blending an edit's masked layers over its picture."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from posable.core.pictures import to_images, without_alpha
from posable.edit.state import Edit
from posable.perception.flow import dis_flow, warped
from posable.pose.drawing import Draw


def drawn_for(edit: Edit) -> list[tuple[Tensor, Tensor]]:
    """Return the edit's latent and pose field, and those that each of its layers shows."""
    layers = ((edit.latent + layer.after, edit.pose_field + layer.field_after) for layer in edit.layers)
    return [(edit.latent, edit.pose_field), *layers]


def layered(edit: Edit, draw: Draw, weights: Sequence[np.ndarray]) -> Iterator[Tensor]:
    """Yield what `draw` gives for the edit without layers, and then with each further layer under its weights."""
    plain, *shown = drawn_for(edit)
    yield (result := draw(*plain))
    for layer, after, mask in zip(edit.layers, shown, weights, strict=True):
        change = draw(*after) - draw(edit.latent + layer.before, edit.pose_field + layer.field_before)
        yield (result := result + result.new_tensor(mask) * change)


def layer_weights(edit: Edit, draw: Draw, geometry: Tensor) -> list[np.ndarray]:
    """Return each layer's feathered mask, carried along by whatever has moved the picture since it was painted.

    `geometry` marks the latent's columns of that kind.
    """
    masks = []
    for layer in edit.layers:
        now = draw(edit.latent, edit.pose_field)
        height, width = now.shape[2:]
        weights = cv2.resize(layer.mask.weights, (width, height), interpolation=cv2.INTER_AREA)
        then = layer.anchor.where(geometry, edit.latent)
        if not (torch.equal(then, edit.latent) and layer.has_anchor_field(edit.pose_field)):
            moved, painted_on = to_images(without_alpha(torch.cat([now, draw(then, layer.anchor_field)])))
            weights = warped(weights, cv2.resize(dis_flow(moved, painted_on), (width, height)) * max(width, height))
        masks.append(weights)
    return masks

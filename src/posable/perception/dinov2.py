"""DINOv2 ViT-S/14 (Oquab et al., 2023) features and patch matching. They serve evaluation only, never training."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from posable.core.onednn import linear
from posable.core.pictures import to_tensor
from posable.perception.hub import imagenet_input, timm_weights

WEIGHTS = "vit_small_patch14_dinov2.lvd142m"
_SIZE = 224
_CELLS = 16  # patches along each side
_RIM = 2  # patches at the edge, whose contents often leave the picture


class Tokens(NamedTuple):
    cls: Tensor  # [N, 384]: the class token
    patches: Tensor  # [N, 256, 384], row by row


class DinoV2:
    """Maps images to their DINOv2 class tokens [N, 384], at 224 px."""

    name = "dinov2"

    def __init__(self, device: torch.device | str) -> None:
        import timm

        file = timm_weights(WEIGHTS, 88, "evaluation")
        network = timm.create_model(WEIGHTS, pretrained=True, pretrained_cfg_overlay={"file": file}, img_size=_SIZE)
        self._network: Any = network.eval().requires_grad_(False).to(device)
        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.forward = partial(linear, weight=layer.weight, bias=layer.bias)  # type: ignore[method-assign]
        self._device = device

    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        return self.tokens(images).cls

    @torch.no_grad()
    def tokens(self, images: Sequence[Image.Image]) -> Tokens:
        pixels = np.array([image.convert("RGB").resize((_SIZE, _SIZE), Image.Resampling.BICUBIC) for image in images])
        tokens = self._network.forward_features(imagenet_input(to_tensor(pixels, self._device)))
        return Tokens(tokens[:, 0].cpu(), tokens[:, 1:].cpu())


def matches(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Match two pictures' patch tokens [256, C] as mutual nearest neighbours, and return where each match lies in each.

    Both results are [K, 2], as fractions of the width and the height. Unlike optical flow, this works across two
    different subjects.
    """
    first, second = (F.normalize(patches - patches.mean(0), dim=1) for patches in (first, second))
    similarity = first @ second.T
    forward = similarity.argmax(1)
    backward = similarity.argmax(0)
    cells = torch.cartesian_prod(torch.arange(_CELLS), torch.arange(_CELLS)).flip(1)
    inner = ((cells >= _RIM) & (cells < _CELLS - _RIM)).all(1)
    (here,) = ((backward[forward] == torch.arange(len(cells))) & inner).nonzero(as_tuple=True)
    there = forward[here]
    # A peak is lopsided even between equal pictures, but alike in both directions, so that cancels.
    between = (_peak_offsets(similarity[here], cells[there]) - _peak_offsets(similarity.T[there], cells[here])) / 2
    return (cells[here] + 0.5) / _CELLS, (cells[there] + between + 0.5) / _CELLS


def _peak_offsets(similarity: Tensor, peaks: Tensor) -> Tensor:
    """Return the sub-patch offset [K, 2] of the peak of each similarity map [K, 256], by a parabola on each axis."""
    maps = F.pad(similarity.view(-1, 1, _CELLS, _CELLS), (1, 1, 1, 1), mode="reflect")[:, 0]
    each = torch.arange(len(maps))
    x, y = (peaks + 1).T
    before = torch.stack([maps[each, y, x - 1], maps[each, y - 1, x]], dim=1)
    after = torch.stack([maps[each, y, x + 1], maps[each, y + 1, x]], dim=1)
    return (after - before) / (2 * (2 * maps[each, y, x, None] - before - after)).clamp(min=1e-6)

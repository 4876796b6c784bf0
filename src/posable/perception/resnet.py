"""The frozen ResNet-18 whose features serve the `quick` recipe, the encoder and photo inversion."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.encoder import View
from posable.core.grid import adaptive_pool
from posable.core.pictures import without_alpha
from posable.perception.hub import IMAGENET_MEAN, IMAGENET_STD

# Stored encoders and discriminators were trained on these features, so they can never change.
WEIGHTS = Path(__file__).parents[1] / "bundled" / "resnet18.safetensors"


class ResNetFeatures:
    """Maps pictures [N, C, H, W] in -1..1 to the outputs of layers 1 to 3, at 1/4, 1/8 and 1/16 of their size.

    Grey pictures are repeated over three channels, and transparent ones are laid on white. With
    `replicate_edges`, the convolutions pad with the edge in place of zeros, so a picture's border is no feature.
    """

    widths = (64, 128, 256)

    def __init__(self, placement: Placement, *, replicate_edges: bool = False) -> None:
        with torch.device("meta"):
            self._stem = nn.Conv2d(3, 64, 7, stride=2, padding=3)
            self._layers = [
                nn.Sequential(_Block(inputs, outputs), _Block(outputs, outputs))
                for inputs, outputs in zip((64, *self.widths), self.widths, strict=False)
            ]
        network = nn.ModuleDict({"conv1": self._stem} | {f"layer{n}": layer for n, layer in enumerate(self._layers, 1)})
        network.load_state_dict(safetensors.torch.load_file(WEIGHTS), assign=True)
        for module in network.modules():
            if replicate_edges and isinstance(module, nn.Conv2d):
                module.padding_mode = "replicate"
        placement.take(network).requires_grad_(False).to(placement.dtype)
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=placement.device).view(2, 3, 1, 1)
        self._scale = 0.5 / std
        self._shift = (0.5 - mean) / std
        self._dtype = placement.dtype
        self.device = placement.device

    def __call__(self, pictures: Tensor, depth: int = 3) -> list[Tensor]:
        x = torch.addcmul(self._shift, without_alpha(pictures), self._scale)
        x = self._stem(x.to(self._dtype).contiguous(memory_format=torch.channels_last))
        x = F.relu(F.max_pool2d(x, 3, stride=2, padding=1), inplace=True)
        return [x := layer(x) for layer in self._layers[:depth]]

    def view(self, pictures: Tensor, size: int) -> View:
        """Resize pictures to RGB squares of this size, and return them with their features."""
        pictures = without_alpha(pictures)
        if pictures.shape[2:] != (size, size):
            pictures = adaptive_pool(pictures, size)
        return View(pictures.expand(-1, 3, -1, -1), self(pictures))


def search_features(device: torch.device) -> ResNetFeatures:
    """Return the network with which a subject is sought anywhere in a picture, also at its border."""
    return ResNetFeatures(Placement(device, torch.float32), replicate_edges=True)


class _Block(nn.Module):
    """ResNet's basic block, with its batch norms folded into the convolutions."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.downsample = nn.Identity() if stride == 1 else nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.conv2(F.relu(self.conv1(x), inplace=True)) + self.downsample(x), inplace=True)

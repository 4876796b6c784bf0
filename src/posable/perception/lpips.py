"""LPIPS on VGG-16 (Zhang et al., 2018): timm's copy of torchvision's weights, and the heads that torchmetrics ships."""

from collections.abc import Iterator, Sequence
from importlib.metadata import distribution

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from posable.perception.hub import imagenet_input, timm_weights

WEIGHTS = "vgg16.tv_in1k"
_HEADS = "torchmetrics/functional/image/lpips_models/vgg.pth"
_BLOCK_ENDS = (4, 9, 16, 23, 30)
_MIN_SIDE = 16  # there are four poolings


class Lpips:
    """Computes the differentiable LPIPS distances [N], in float32, between two batches [N, C, H, W] in -1..1.

    Either batch may be a single picture. `dtype` is that of the convolutions; published figures are in float32.
    """

    def __init__(self, device: torch.device | str, dtype: torch.dtype = torch.float32) -> None:
        from torchvision.models.vgg import cfgs, make_layers

        with torch.device("meta"):
            network = make_layers(cfgs["D"])
        # Nine tenths of the file is the classifier, which is never read.
        with safe_open(timm_weights(WEIGHTS, 553, "LPIPS"), "pt") as file:
            network.load_state_dict({k: file.get_tensor(f"features.{k}") for k in network.state_dict()}, assign=True)
        network.to(device, dtype, memory_format=torch.channels_last).requires_grad_(False)
        self._blocks: list[nn.Module] = [
            network[start:end] for start, end in zip((0, *_BLOCK_ENDS), _BLOCK_ENDS, strict=False)
        ]
        heads = torch.load(str(distribution("torchmetrics").locate_file(_HEADS)), device, weights_only=True)
        self._scales = [heads[f"lin{index}.model.1.weight"].sqrt() for index in range(len(self._blocks))]
        self._device = device
        self._dtype = dtype

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        return self.distance_to(self.embed(second), first)

    def embed(self, pictures: Tensor) -> list[Tensor]:
        """Return a target's weighted features for `distance_to`, so that they are computed only once."""
        return list(self._layers(pictures))

    def distance_to(self, target: Sequence[Tensor], pictures: Tensor) -> Tensor:
        """Return the distances [N] from pictures to an embedded target."""
        layers = zip(self._layers(pictures), target, strict=True)
        return torch.stack([(ours - theirs).square().sum(dim=1).mean(dim=(1, 2)) for ours, theirs in layers]).sum(dim=0)

    def _layers(self, pictures: Tensor) -> Iterator[Tensor]:
        x = imagenet_input(pictures.to(self._device))
        if min(x.shape[2:]) < _MIN_SIDE:
            x = F.interpolate(x, [max(side, _MIN_SIDE) for side in x.shape[2:]], mode="bilinear")
        x = x.to(self._dtype).contiguous(memory_format=torch.channels_last)
        for block, scale in zip(self._blocks, self._scales, strict=True):
            x = block(x)
            features = x.float()
            yield features * features.square().sum(dim=1, keepdim=True).add(1e-12).rsqrt() * scale

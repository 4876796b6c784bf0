"""The frozen ResNet-18 through which the `quick` preset sees pictures."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from posable.core.devices import Placement
from posable.core.errors import PosableError

WEIGHTS = "resnet18.a1_in1k"


class ResNetFeatures:
    """Pictures [N, 3, H, W] in -1..1 to the outputs of layers 1 to 3, at 1/4, 1/8 and 1/16 of the size."""

    widths = (64, 128, 256)

    def __init__(self, placement: Placement) -> None:
        import timm

        try:
            network = timm.create_model(WEIGHTS, pretrained=True).eval()
        except Exception as error:  # the hub client's failures share no base class
            raise PosableError(
                f"Cannot download timm/{WEIGHTS} (47 MB) from Hugging Face, which the quick preset needs once.\n"
                "Connect to the internet and run this again, or use a paper preset, which downloads nothing."
            ) from error
        _fold_batch_norms(network)
        network = placement.take(network).requires_grad_(False).to(placement.dtype)
        self._stem = nn.Sequential(*(network.get_submodule(name) for name in ("conv1", "maxpool", "act1")))
        self._layers = [network.get_submodule(name) for name in ("layer1", "layer2", "layer3")]
        mean, deviation = (
            torch.tensor(values, device=placement.device).view(3, 1, 1)
            for values in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        )
        self._scale, self._shift = 0.5 / deviation, (0.5 - mean) / deviation
        self._dtype = placement.dtype

    def __call__(self, pictures: Tensor, depth: int = 3) -> list[Tensor]:
        x = torch.addcmul(self._shift, pictures, self._scale)
        x = self._stem(x.to(self._dtype).contiguous(memory_format=torch.channels_last))
        return [x := layer(x) for layer in self._layers[:depth]]


def _fold_batch_norms(network: nn.Module) -> None:
    """In this network each batch norm is registered right after the convolution that it follows."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())

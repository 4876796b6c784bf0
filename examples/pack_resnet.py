"""Writes src/posable/bundled/resnet18.safetensors from timm's weights: layers 1 to 3, with batch norms folded in."""

from itertools import pairwise

import timm
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from posable.perception.resnet import WEIGHTS

SOURCE = "resnet18.a1_in1k"

layers = [
    pair for pair in timm.create_model(SOURCE, pretrained=True).eval().named_modules() if not [*pair[1].children()]
]
tensors = {
    f"{name.replace('downsample.0', 'downsample')}.{part}": value.half()
    for (name, conv), (_, norm) in pairwise(layers)  # each batch norm is registered right after its convolution
    if isinstance(conv, nn.Conv2d) and not name.startswith("layer4")
    for part, value in fuse_conv_bn_eval(conv, norm).state_dict().items()
}
credit = "Wightman, Touvron and Jégou, ResNet strikes back, 2021. Cut after layer 3, folded and rounded to float16."
save_file(tensors, WEIGHTS, {"source": f"timm/{SOURCE}", "license": "Apache-2.0", "credit": credit})

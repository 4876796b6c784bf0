import timm
import torch

from posable.core.devices import choose_placement
from posable.perception.hub import timm_weights
from posable.perception.resnet import ResNetFeatures


def test_the_bundled_network_gives_timms_features():
    pictures = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    weights = {"file": timm_weights("resnet18.a1_in1k", 47, "this test")}  # timm 1.0.15 cannot use today's hub client
    reference = timm.create_model(
        "resnet18.a1_in1k", pretrained=True, pretrained_cfg_overlay=weights, features_only=True, out_indices=(1, 2, 3)
    ).eval()
    mean, deviation = (torch.tensor(reference.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    ours = ResNetFeatures(choose_placement("cpu", "float32"))(2 * pictures - 1)
    for layer, expected in zip(ours, reference((pictures - mean) / deviation), strict=True):
        assert (layer - expected).norm() < 0.003 * expected.norm()  # its weights are rounded to float16

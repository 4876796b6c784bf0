import timm
import torch

from posable.core.devices import choose_placement
from posable.perception.resnet import WEIGHTS, ResNetFeatures


def test_the_folded_network_gives_timms_features():
    pictures = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    reference = timm.create_model(WEIGHTS, pretrained=True, features_only=True, out_indices=(1, 2, 3)).eval()
    mean, deviation = (torch.tensor(reference.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    ours = ResNetFeatures(choose_placement("cpu", "float32"))(2 * pictures - 1)
    torch.testing.assert_close(ours, reference((pictures - mean) / deviation), atol=1e-3, rtol=1e-3)

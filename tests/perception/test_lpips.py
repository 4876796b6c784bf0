import pytest
import torch
from safetensors import safe_open

from posable.perception.hub import timm_weights
from posable.perception.lpips import WEIGHTS, Lpips


@pytest.fixture(scope="module")
def lpips():
    return Lpips("cpu")


@pytest.fixture(scope="module")
def faces(cats):
    return cats.generate(cats.z_for(range(4))).clamp(-1, 1)[:, :, 30:78, 30:94]


def test_it_agrees_with_the_lpips_package(lpips, faces, monkeypatch):
    import lpips as package
    from torchvision import models

    def vgg16(pretrained):
        """Build VGG-16 from timm's copy of the weights that torchvision would download."""
        network = torch.nn.Module()
        network.features = models.vgg.make_layers(models.vgg.cfgs["D"])
        with safe_open(timm_weights(WEIGHTS, 553, "LPIPS"), "pt") as file:
            network.load_state_dict({key: file.get_tensor(key) for key in network.state_dict()})
        return network

    monkeypatch.setattr(models, "vgg16", vgg16)
    expected = package.LPIPS(net="vgg", verbose=False)(faces[:2], faces[2:]).flatten()
    assert expected.min() > 0.1
    torch.testing.assert_close(lpips(faces[:2], faces[2:]), expected, atol=1e-6, rtol=1e-5)


def test_grey_is_three_equal_channels_and_one_target_serves_many(lpips, faces):
    grey = faces[:, :1]
    distances = lpips(grey, grey[:1])
    torch.testing.assert_close(distances, lpips(grey.repeat(1, 3, 1, 1), grey[:1].repeat(4, 3, 1, 1)))
    assert distances[0] < 1e-8 < distances[1:].min()


def test_gradients_reach_even_tiny_pictures(lpips, faces):
    pictures = faces[:2, :, :8, :8].clone().requires_grad_()
    lpips(pictures, faces[2:, :, :8, :8]).sum().backward()
    assert pictures.grad.isfinite().all() and pictures.grad.any()

"""The Inception network behind every published FID, as torch-fidelity builds it."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from posable.core.errors import PosableError
from posable.perception.supplied import read_supplied

SOURCE = "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/weights-inception-2015-12-05-6726825d.pth"
SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
_SIZE = 299


class Inception:
    """Maps images to Inception's pooled features [N, 2048], resized as TensorFlow 1 did for the first FID."""

    name = "inception"

    def __init__(self, weights: Path, device: torch.device | str) -> None:
        way_out = f"Download {SOURCE}"
        contents = read_supplied(weights, way_out)
        # It also keeps any other pickle from being opened.
        if hashlib.sha256(contents).hexdigest() != SHA256:
            raise PosableError(f"{weights} is not the standard Inception file, and only that gives FID.\n{way_out}")
        from torch_fidelity import FeatureExtractorInceptionV3

        self._network = FeatureExtractorInceptionV3(self.name, ["2048"], io.BytesIO(contents)).to(device)
        self._device = device

    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = torch.from_numpy(np.array([image.convert("RGB") for image in images])).permute(0, 3, 1, 2)
        return self._network(pixels.to(self._device))[0].cpu()


class CleanInception(Inception):
    """Computes the Inception features of images that are resized as Clean-FID asks (Parmar et al., 2022)."""

    name = "clean-inception"

    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = torch.from_numpy(np.stack([clean_resize(image) for image in images])).to(self._device)
        # Its own forward pass takes only whole numbers. The layers are registered in order, and the last classifies.
        layers = nn.Sequential(*self._network.children())[:-1]
        return layers((pixels - 128) / 128).flatten(1).cpu()


def clean_resize(image: Image.Image) -> np.ndarray:
    """Resize as Clean-FID does, by antialiased bicubic with no rounding, to float32 [3, 299, 299] in 0..255."""
    bands = (
        band.convert("F").resize((_SIZE, _SIZE), Image.Resampling.BICUBIC) for band in image.convert("RGB").split()
    )
    return np.array(list(bands)).clip(0, 255)

"""Optical flow by torchvision's RAFT (Teed and Deng, 2020), which is slower and more accurate than DIS."""

import numpy as np
import torch
from PIL import Image

from posable.core.errors import PosableError
from posable.core.pictures import on_white, to_tensor

_SIZE = 256


class Raft:
    """Estimates the flow between two images at 256 px, with the same units and layout as `flow.dis_flow`."""

    def __init__(self, device: torch.device) -> None:
        from torchvision.models.optical_flow import Raft_Large_Weights, raft_large

        weights = Raft_Large_Weights.DEFAULT
        try:
            state = weights.get_state_dict(progress=True, check_hash=True, weights_only=True, map_location="cpu")
        except (OSError, RuntimeError) as error:
            raise PosableError(
                f"Cannot download RAFT's weights from {weights.url}.\n"
                f"Put that file in {torch.hub.get_dir()}/checkpoints, or use --flow dis, which needs none."
            ) from error
        self._network = raft_large().eval().to(device)
        self._device = device
        self._network.load_state_dict(state)

    @torch.no_grad()
    def __call__(self, before: Image.Image, after: Image.Image) -> np.ndarray:
        extent = np.divide(before.size, max(before.size))
        # It takes sides that are multiples of 8, from 128 up.
        width, height = np.maximum((extent * _SIZE / 8).round().astype(int) * 8, 128).tolist()
        pixels = np.array([on_white(picture).convert("RGB").resize((width, height)) for picture in (before, after)])
        first, second = to_tensor(pixels, self._device).chunk(2)
        flow = self._network(first.contiguous(), second.contiguous())[-1][0].permute(1, 2, 0).cpu().numpy()
        return (flow * extent / (width, height)).astype(np.float32)

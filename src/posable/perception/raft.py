"""torchvision's RAFT, as a slower and finer teacher than DIS."""

import numpy as np
import torch
from PIL import Image

from posable.core.errors import PosableError
from posable.core.pictures import to_tensor

_SIZE = 256


class Raft:
    """An `Estimator`."""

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
        self._network, self._device = raft_large().eval().to(device), device
        self._network.load_state_dict(state)

    @torch.no_grad()
    def __call__(self, before: Image.Image, after: Image.Image) -> np.ndarray:
        extent = np.divide(before.size, max(before.size))
        # It takes sides that are multiples of 8, from 128 up.
        width, height = np.maximum((extent * _SIZE / 8).round().astype(int) * 8, 128).tolist()
        pixels = np.stack([np.asarray(picture.convert("RGB").resize((width, height))) for picture in (before, after)])
        first, second = to_tensor(pixels, self._device).chunk(2)
        flow = self._network(first.contiguous(), second.contiguous())[-1][0].permute(1, 2, 0).cpu().numpy()
        return (flow * extent / (width, height)).astype(np.float32)

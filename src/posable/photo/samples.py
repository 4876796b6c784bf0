"""A generator's own pictures, from which its subject is learned."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.pictures import without_alpha
from posable.core.sizes import Size


def random_pictures(generator: Generator, count: int) -> Iterator[Tensor]:
    """Yield the same untruncated pictures [1, C, H, W] at each call, on white. One at a time bounds the memory."""
    for latent in generator.sample_latents(count, torch.Generator().manual_seed(0)).split(1):
        yield without_alpha(generator.synthesize(latent).clamp(-1, 1))


def pixels_of(picture: Tensor, size: Size) -> np.ndarray:
    """Return one of a generator's pictures [1, C, H, W] as 8-bit RGB of this size, on white."""
    small = F.interpolate(without_alpha(picture).float(), size[::-1], mode="bilinear", antialias=True)
    values = (small[0].expand(3, -1, -1).nan_to_num().clamp(-1, 1) * 127.5 + 128).byte()
    return values.permute(1, 2, 0).contiguous().cpu().numpy()

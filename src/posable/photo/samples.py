"""Pictures to learn from: a generator's own, and clutter that shows nothing in particular."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.pictures import without_alpha
from posable.core.sizes import Size

_TRUNCATION = 0.8


@torch.no_grad()
def typical_pictures(generator: Generator, count: int, size: Size) -> list[np.ndarray]:
    """Return pictures of random latents, which are the same at each call."""
    latents = generator.sample_latents(count, torch.Generator().manual_seed(0))
    latents = generator.mean_latent().lerp(latents, _TRUNCATION)
    return [pixels_of(generator.synthesize(latent), size) for latent in latents.split(1)]


def random_pictures(generator: Generator, count: int) -> Iterator[Tensor]:
    """Yield the same untruncated pictures [1, C, H, W] at each call, on white. One at a time bounds the memory."""
    for latent in generator.sample_latents(count, torch.Generator().manual_seed(0)).split(1):
        yield without_alpha(generator.synthesize(latent).clamp(-1, 1))


def pixels_of(picture: Tensor, size: Size) -> np.ndarray:
    """Return one of a generator's pictures [1, C, H, W] as 8-bit RGB of this size, on white."""
    small = F.interpolate(without_alpha(picture).float(), size[::-1], mode="bilinear", antialias=True)
    values = (small[0].expand(3, -1, -1).nan_to_num().clamp(-1, 1) * 127.5 + 128).byte()
    return values.permute(1, 2, 0).contiguous().cpu().numpy()


def dead_leaves(random: np.random.Generator, size: Size) -> np.ndarray:
    """Draw clutter by the dead leaves model: ever smaller shapes in a few colours, more or less out of focus."""
    side = 2 * max(size)
    greys = random.uniform(0, 255, (3, 1)) * random.uniform(0.4, 1) + random.uniform(0, 60)
    palette = greys + random.normal(0, random.uniform(5, 60), (3, 3))
    canvas = np.full((side, side, 3), palette[0].clip(0, 255), np.uint8)
    count = int(np.exp(random.uniform(0, 6.5)))
    stretch = np.exp(random.uniform(0, 1.75) * random.integers(2))
    angles = random.normal(random.uniform(0, 180), random.choice([2, 90]), count)
    lengths = side * random.uniform(0.2, 1, count) / np.sqrt(np.arange(count) + 1)
    extents = np.column_stack([lengths * stretch, lengths / stretch * random.uniform(0.4, 1, count)])
    colours = (palette[random.integers(3, size=count)] * random.uniform(0.6, 1.4, (count, 1))).clip(0, 255)
    boxes = zip(random.uniform(0, side, (count, 2)).tolist(), extents.tolist(), angles.tolist(), strict=True)
    for box, colour in zip(boxes, colours.tolist(), strict=True):
        if count % 2:
            cv2.ellipse(canvas, box, colour, cv2.FILLED)
        else:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(box).astype(np.int32), colour)
    small = cv2.resize(canvas, size, interpolation=cv2.INTER_AREA)
    # Backgrounds are often black or burnt out.
    small = ((small - small.mean()) * random.uniform(0.3, 2) + random.uniform(-20, 275)).clip(0, 255).astype(np.uint8)
    return cv2.GaussianBlur(small, (0, 0), np.exp(random.uniform(-1.5, 1.3)))

"""Generated tensors as PIL images, sheets of them, and PNG files."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from posable.core.files import replacing

if TYPE_CHECKING:
    import numpy as np
    import torch
    from torch import Tensor

_GUTTER = 2


def to_images(pictures: "Tensor") -> list[Image.Image]:
    """[N, C, H, W] in -1..1 to 8-bit images."""
    pixels = (pictures.detach() * 127.5 + 128).clamp(0, 255).byte().permute(0, 2, 3, 1).squeeze(3)
    return [Image.fromarray(picture) for picture in pixels.cpu().numpy()]


def to_tensor(pixels: "np.ndarray | Tensor", device: "torch.device | str") -> "Tensor":
    """uint8 [N, H, W, 3] to [N, 3, H, W] in -1..1."""
    import torch  # `posable check` does without it

    return torch.asarray(pixels, device=device, copy=True).permute(0, 3, 1, 2) / 127.5 - 1


def sheet(images: Sequence[Image.Image], columns: int) -> Image.Image:
    """Images of one size in a grid, row by row."""
    columns = min(columns, len(images))
    rows = -(-len(images) // columns)
    width, height = (side + _GUTTER for side in images[0].size)
    page = Image.new("RGB", (columns * width - _GUTTER, rows * height - _GUTTER), "white")
    for index, image in enumerate(images):
        page.paste(image, (index % columns * width, index // columns * height))
    return page


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def write_png(image: Image.Image, path: Path) -> None:
    with replacing(path) as file:
        image.save(file, "PNG")

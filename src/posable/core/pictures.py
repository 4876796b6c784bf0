"""Conversions between generated tensors, PIL images, contact sheets and encoded files."""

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
    """Convert pictures [N, C, H, W] in -1..1 to 8-bit images."""
    pixels = (pictures.detach() * 127.5 + 128).clamp(0, 255).byte().permute(0, 2, 3, 1).squeeze(3)
    return [Image.fromarray(picture) for picture in pixels.cpu().numpy()]


def to_tensor(pixels: "np.ndarray | Tensor", device: "torch.device | str") -> "Tensor":
    """Convert uint8 pixels [N, H, W, C] to pictures [N, C, H, W] in -1..1."""
    import torch  # `posable check` does without it

    return torch.asarray(pixels, device=device, copy=True).permute(0, 3, 1, 2) / 127.5 - 1


def without_alpha(pictures: "Tensor") -> "Tensor":
    """Lay pictures [N, C, H, W] in -1..1 on white, if their last channel is opacity. One or three channels remain."""
    if pictures.shape[1] not in (2, 4):
        return pictures
    opacity = (pictures[:, -1:].clamp(-1, 1) + 1) / 2
    return 1 + opacity * (pictures[:, :-1] - 1)


def on_white(image: Image.Image) -> Image.Image:
    """Lay an image on white if it has an alpha channel, for formats and networks that take none."""
    if image.mode not in ("LA", "RGBA"):
        return image
    background = Image.new(image.mode[:-1], image.size, "white")
    background.paste(image, mask=image)
    return background


def pixels_on_white(pixels: "np.ndarray") -> "np.ndarray":
    """Return 8-bit RGB or RGBA pixels as RGB."""
    import numpy as np

    return np.asarray(on_white(Image.fromarray(pixels)))


def sheet(images: Sequence[Image.Image], columns: int) -> Image.Image:
    """Arrange images of one size in a grid, row by row."""
    columns = min(columns, len(images))
    rows = -(-len(images) // columns)
    width, height = (side + _GUTTER for side in images[0].size)
    page = Image.new("RGB", (columns * width - _GUTTER, rows * height - _GUTTER), "white")
    for index, image in enumerate(images):
        page.paste(on_white(image), (index % columns * width, index // columns * height))
    return page


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    """Return an image as the content of a file, in the format that Pillow calls `kind`."""
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def write_png(image: Image.Image, path: Path) -> None:
    """Write a PNG in a folder that posable owns. A path that the user chose goes through `write_output`."""
    with replacing(path) as file:
        image.save(file, "PNG")

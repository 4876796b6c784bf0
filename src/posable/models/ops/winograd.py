"""A 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which takes a quarter of the multiplications.

Each tile of 6x6 inputs gives 4x4 outputs as A'((G k G') * (B'd B))A. The sum over input channels falls inside the
brackets, so most of the work is 36 matrix products.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_TILE = 4
_WINDOW = 6
_TILES_AT_ONCE = 256  # enough for efficient products, and few enough for the processor's cache
# With fewer channels or values, or with AVX-512's faster direct convolution, the transforms cost what they save.
_LEAST_CHANNELS = 64
_LEAST_VALUES = 1 << 18  # of one picture's input
_IS_WORTHWHILE = torch.backends.cpu.get_cpu_capability() == "AVX2"

# Toom-Cook's matrices for the points 0, 1, -1, 1/2, -2 and infinity, which round less than the usual 0, +-1 and +-2.
_INPUT = torch.tensor(
    [
        [1, -1.5, -2, 1.5, 1, 0],
        [0, -1, 0.5, 2.5, 1, 0],
        [0, 1, -2.5, 0.5, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 0.5, -1, -0.5, 1, 0],
        [0, 1, -1.5, -2, 1.5, 1],
    ]
)
_KERNEL = torch.tensor(
    [
        [1, 0, 0],
        [1 / 3, 1 / 3, 1 / 3],
        [-1 / 3, 1 / 3, -1 / 3],
        [-16 / 15, -8 / 15, -4 / 15],
        [1 / 15, -2 / 15, 4 / 15],
        [0, 0, 1],
    ]
)
_OUTPUT = torch.tensor([[1, 1, 1, 1, 1, 0], [0, 1, -1, 0.5, -2, 0], [0, 1, 1, 0.25, 4, 0], [0, 1, -1, 0.125, -8, 1]])


def pays(x: Tensor, kernel: Tensor) -> bool:
    """Tell whether this way is the faster one for a 3x3 kernel, and exact enough, which takes float32."""
    is_large = min(kernel.shape[:2]) >= _LEAST_CHANNELS and x[0].numel() >= _LEAST_VALUES
    return _IS_WORTHWHILE and is_large and x.dtype == torch.float32 and not x.requires_grad


def transform_kernel(kernel: Tensor) -> Tensor:
    """Turn a kernel [outputs, inputs, 3, 3] into the 36 matrices [36, outputs, inputs] that `convolve` takes."""
    outputs, inputs = kernel.shape[:2]
    return _on_both_axes(_KERNEL, kernel.permute(2, 3, 0, 1)).view(-1, outputs, inputs)


def convolve(x: Tensor, matrices: Tensor, bias: Tensor | None) -> Tensor:
    """Compute `conv2d` with a padding of 1, and with no gradient. The result is laid out channels-last."""
    count, inputs, height, width = x.shape
    down, across = (-(-side // _TILE) for side in (height, width))
    padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % _TILE, 1, 1 + -height % _TILE))
    windows = padded.unfold(1, _WINDOW, _TILE).unfold(2, _WINDOW, _TILE).permute(0, 4, 5, 1, 2, 3)
    result = x.new_empty(count, down, _TILE, across, _TILE, matrices.shape[1])
    parts = max(1, round(down * across / _TILES_AT_ONCE))
    for of_picture, picture in zip(windows, result.permute(0, 2, 4, 1, 3, 5), strict=True):
        for band, tiles in zip(of_picture.chunk(parts, 2), picture.chunk(parts, 2), strict=True):
            spectra = _on_both_axes(_INPUT, band).view(_WINDOW**2, -1, inputs)
            mixed = _on_both_axes(_OUTPUT, torch.bmm(spectra, matrices.mT)).view(tiles.shape)
            torch.add(mixed, 0 if bias is None else bias, out=tiles)
    return result.view(count, _TILE * down, _TILE * across, -1)[:, :height, :width].permute(0, 3, 1, 2)


def _on_both_axes(matrix: Tensor, values: Tensor) -> Tensor:
    """Multiply values [n, n, ...] by a matrix [m, n] along their first two axes, and return them as [m, m, rest]."""
    rows, columns = matrix.shape
    return matrix @ (matrix @ values.reshape(columns, -1)).view(rows, columns, -1)

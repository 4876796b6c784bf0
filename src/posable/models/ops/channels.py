"""Scaling and shifting each channel of a feature map."""

from torch import Tensor

from posable.core.reference import uses_reference_operations


def scale_channels(x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    """Multiply x [N, C, H, W] by scale [N, C] and add shift [C]. The result is laid out channels-last.

    It works on whole rows of pixels, because a CPU does not vectorise a loop over a few channels.
    """
    if uses_reference_operations():
        return scale_channels_plain(x, scale, shift)
    count, channels, height, width = x.shape
    rows = x.permute(0, 2, 3, 1).reshape(count, height, width * channels) * scale.to(x.dtype).repeat(1, width)[:, None]
    if shift is not None:
        rows += shift.to(x.dtype).repeat(width)
    return rows.view(count, height, width, channels).permute(0, 3, 1, 2)


def scale_channels_plain(x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    """Compute `scale_channels` by broadcasting."""
    scaled = x * scale.to(x.dtype)[:, :, None, None]
    return scaled if shift is None else scaled + shift.to(x.dtype)[:, None, None]

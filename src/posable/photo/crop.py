"""Finding the part of a photo that is framed like the generator's pictures, from those pictures alone.

A template of their features is slid over the photo at several scales. A linear map, learned from wrongly framed
copies of them, then corrects the best place a few times.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.sizes import resized
from posable.photo.features import resnet_for, to_picture
from posable.photo.samples import random_pictures
from posable.photo.source import Photo
from posable.pose.cache import once_per_generator
from posable.pose.cost import is_large
from posable.pose.disk_cache import cached_on_disk
from posable.subject.frame import MIN_SIDE, Frame, cut

_STRIDE = 16  # of the features
_CELLS = 6  # along the longer side of the template
_SCALES = 2 ** (-np.arange(8) / 3)  # of the largest frame that fits
_MAX_SEARCHED_PIXELS = 400_000
_JITTERED = 256
_JITTER = (0.07, 0.07, 0.17)  # the deviations of position, as a fraction of the side, and of log scale
_CORRECTIONS = 3
_RIDGE = 1.0
_ROOM = 1.09  # a crop that is a little loose fits as well, and cuts no ears off
_NEARLY_WHOLE = 0.68


class CropFinder:
    """Finds a model's subject in photos, by template matching on ResNet features and then ridge regression."""

    def __init__(self, generator: Generator) -> None:
        # It keeps no hold of the generator, which could then never be freed.
        self._channels = generator.channels
        self._resnet = resnet_for(generator)
        self._proportions = np.array(generator.shape[::-1]) / generator.resolution
        across, down = (self._proportions * _CELLS).round().clip(min=2).astype(int).tolist()
        self._window = across * _STRIDE, down * _STRIDE
        learned = cached_on_disk(generator, "crop-finder", 1, lambda: self._learn(generator))
        self._template, self._centre, self._corrector = learned

    def _learn(self, generator: Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return the template, and the centre and the matrix of the regression that corrects a frame."""
        drawn = random_pictures(generator, 12 if is_large(generator) else 48)
        # Larger than the window, or blur would give away which copies are enlarged.
        larger = [side * 4 // 3 for side in self._window[::-1]]
        samples = torch.cat([_resized(each, larger) for each in drawn]).expand(-1, 3, -1, -1)
        template = _template(self._cells(_resized(samples, self._window[::-1])))
        jittered, errors = _jittered(samples)
        described = torch.cat(
            [self._cells(_resized(part, self._window[::-1])).flatten(1) for part in jittered.split(32)]
        )
        centre = described.mean(0)
        gram = (described - centre) @ (described - centre).T
        ridge = _RIDGE * gram.diagonal().mean().clamp(min=1e-6) * torch.eye(len(gram), device=gram.device)
        return template, centre, (described - centre).T @ torch.linalg.solve(gram + ridge, errors)

    @torch.no_grad()
    def find(self, photo: Photo) -> Frame:
        """Return the frame in which the photo looks most like the generator's pictures."""
        pixels = photo.preview
        size = np.array(pixels.shape[1::-1])
        largest = self._largest(pixels.shape[1::-1])
        frame = self._search(pixels, largest)
        for _ in range(_CORRECTIONS):
            described = self._cells(self._tensor(cut(pixels, frame, self._window))).flatten(1)
            *shift, growth = ((described - self._centre) @ self._corrector)[0].clamp(-0.3, 0.3).tolist()
            extent = np.minimum(frame.extent * np.exp(growth), 1.15 * largest)
            frame = mostly_inside(Frame.around(frame.centre + frame.extent * shift, extent), size)
        frame = mostly_inside(Frame.around(frame.centre, np.minimum(_ROOM * frame.extent, 1.1 * largest)), size)
        whole = Frame.around(size / 2, largest)
        if frame.overlap(whole) > _NEARLY_WHOLE and (largest > 0.9 * size).all():
            return Frame.around(np.divide(photo.size, 2), self._largest(photo.size))  # someone has framed it already
        frame = frame.scaled((size[0], size[1]), photo.size)  # the preview's sides were rounded, which bends the shape
        side = min(frame.extent.max(), 1.1 * self._largest(photo.size).max())
        return mostly_inside(Frame.around(frame.centre, side * self._proportions), np.array(photo.size))

    def _largest(self, size: Sequence[int]) -> np.ndarray:
        """Return the sides of the largest frame that fits in a picture of this size."""
        return self._proportions * (size / self._proportions).min()

    def _search(self, pixels: np.ndarray, largest: np.ndarray) -> Frame:
        """Slide the template over the pixels at each scale, and return the best match."""
        size = np.array(pixels.shape[1::-1])
        best = -np.inf, Frame.around(size / 2, largest)
        for scale in _SCALES:
            zoom = self._window / (scale * largest)
            width, height = (size * zoom).round().astype(int).tolist()
            if scale < 1 and (width * height > _MAX_SEARCHED_PIXELS or (scale * largest).min() < 2 * MIN_SIDE):
                break
            cells = F.pad(self._cells(self._tensor(resized(pixels, (width, height)))), (1, 1, 1, 1), "replicate")
            scores = F.conv2d(cells, self._template)
            finer = [4 * side - 3 for side in scores.shape[2:]]
            scores = F.interpolate(scores, finer, mode="bicubic", align_corners=True)[0, 0]
            row, column = divmod(int(scores.argmax()), finer[1])
            corner = (np.array([column, row]) / 4 - 1) * _STRIDE / zoom
            best = max(best, (float(scores.max()), Frame.around(corner + scale * largest / 2, scale * largest)))
        return mostly_inside(best[1], size)

    def _tensor(self, pixels: np.ndarray) -> Tensor:
        return to_picture(pixels, self._channels, self._centre.device)

    def _cells(self, pictures: Tensor) -> Tensor:
        """Describe pictures by ResNet layers 2 and 3, on one grid of cells."""
        _, second, third = (layer.float() for layer in self._resnet(pictures))
        return torch.cat([F.normalize(x.sqrt()) for x in (F.avg_pool2d(second, 2, ceil_mode=True), third)], dim=1)


@once_per_generator
def crop_finder_for(generator: Generator) -> CropFinder:
    """Return this generator's crop finder, which takes a moment to build the first time."""
    return CropFinder(generator)


def _resized(pictures: Tensor, shape: Sequence[int]) -> Tensor:
    return F.interpolate(pictures, tuple(shape), mode="bicubic", antialias=True)


def _template(cells: Tensor) -> Tensor:
    """Return a whitened template: what sets each cell apart, with less weight on what varies between pictures."""
    mean = cells.mean(0, keepdim=True)
    covariance = (cells - mean).transpose(0, 1).flatten(1).cov()
    covariance += (covariance.diagonal().mean() + 1e-9) * torch.eye(len(covariance), device=cells.device)
    return torch.einsum("ab,nbhw->nahw", covariance.inverse(), mean - mean.mean((2, 3), keepdim=True))


def _jittered(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Return wrongly framed copies of the samples, and the shift and log scale [N, 3] that would correct each."""
    random = torch.Generator().manual_seed(0)
    device = samples.device
    errors = torch.randn(_JITTERED, 3, generator=random) * torch.tensor(_JITTER)
    shrink = (-errors[:, 2:]).exp()
    matrices = torch.cat([shrink[:, None] * torch.eye(2), (-2 * errors[:, :2] * shrink)[..., None]], dim=2)
    pictures = samples[torch.arange(_JITTERED) % len(samples)]
    grid = F.affine_grid(matrices.to(device), list(pictures.shape), align_corners=False)
    moved = F.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    blotches = 0.5 * torch.randn(_JITTERED, 3, 1, 1, generator=random)
    blotches = blotches + 0.4 * torch.rand(_JITTERED, 1, 1, 1, generator=random) * torch.randn(
        _JITTERED, 3, 8, 8, generator=random
    )
    is_replaced = (grid.abs() > 1).any(3)[:, None] & (torch.arange(_JITTERED, device=device) % 5 < 2).view(-1, 1, 1, 1)
    surroundings = F.interpolate(blotches.to(device), pictures.shape[2:], mode="bilinear")
    return torch.where(is_replaced, surroundings, moved), errors.to(device)


def mostly_inside(frame: Frame, size: np.ndarray) -> Frame:
    """Move a frame so that at most a tenth of it overhangs the photo, and enlarge it if it is too small."""
    extent = frame.extent * max(1, MIN_SIDE / frame.extent.max())
    reach = np.minimum(0.4 * extent, size / 2)
    return Frame.around(frame.centre.clip(reach, size - reach), extent)

"""A look at a generator in training: two figures against its pictures, and two sheets."""

from functools import cached_property

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.model import Model
from posable.core.pictures import sheet, to_images, to_tensor
from posable.core.terminal import progress_bar
from posable.perception.resnet import ResNetFeatures
from posable.training.keeping import Sheets
from posable.training.objective import seeded
from posable.training.pictures import Pictures

_SAMPLES, _REAL = 64, 256
_LARGEST_VIEW = 128
_AT_ONCE = 8
_SEARCHED_AT_EVERY_SAVE = 1_000  # more pictures than this are searched only at the end
_THUMBNAIL, _NEIGHBOURS = 32, 4


class Reviewer:
    def __init__(self, model: Model, pictures: Pictures, placement: Placement, *, mirror: bool) -> None:
        self._model, self._pictures, self._placement, self._mirror = model, pictures, placement, mirror

    def figures(self) -> dict[str, float]:
        """Of the same seeds each time, so that two reviews differ only by their weights."""
        samples = (self._samples(range(first, first + _AT_ONCE)) for first in range(0, _SAMPLES, _AT_ONCE))
        return compare(torch.cat([*map(self._describe, samples)]), self._real)

    def sheets(self, last: bool) -> Sheets:
        sheets = {"samples.png": crossed_samples(self._model)}
        if last or len(self._pictures.dataset) <= _SEARCHED_AT_EVERY_SAVE:
            sheets["nearest.png"] = self._beside_nearest(
                self._samples(range(8 if self._model.resolution <= 128 else 4))
            )
        return sheets

    def _samples(self, seeds: range) -> Tensor:
        return self._model.generate(self._model.z_for(seeds), truncation=1).clamp(-1, 1).cpu()

    @cached_property
    def _resnet(self) -> ResNetFeatures:
        return ResNetFeatures(self._placement)

    @cached_property
    def _real(self) -> Tensor:
        chosen = torch.randperm(len(self._pictures.dataset), generator=seeded(0))[:_REAL]
        return torch.cat([self._describe(self._load(part)) for part in chosen.split(_AT_ONCE)])

    def _describe(self, pictures: Tensor) -> Tensor:
        view = self._resnet.view(pictures.to(self._placement.device), min(pictures.shape[-1], _LARGEST_VIEW))
        return torch.cat([layer.float().mean((2, 3)) for layer in view.features], dim=1).cpu()

    def _load(self, indices: Tensor) -> Tensor:
        return to_tensor(self._pictures.dataset.load(indices.tolist()), "cpu")

    def _beside_nearest(self, samples: Tensor) -> Image.Image:
        """Nearest in the pixels of small copies. The pictures stream past, so memory does not grow with them."""
        count, wanted = len(self._pictures.dataset), _thumbnails(samples)
        sides = torch.stack([wanted, wanted.flip(3)] if self._mirror else [wanted]).flatten(2)
        distances = torch.empty(len(sides), len(samples), count)
        with progress_bar("finding the nearest pictures", count) as advance:
            for part in torch.arange(count).split(max(1, 2**20 // samples.shape[-1] ** 2)):
                distances[:, :, part] = torch.cdist(sides, _thumbnails(self._load(part)).flatten(1))
                advance(len(part))
        least, flipped = distances.min(0)
        rows = []
        for sample, row, flips in zip(samples, least, flipped, strict=True):
            chosen = row.topk(min(_NEIGHBOURS, count), largest=False).indices
            nearest = self._load(chosen)
            rows += [sample[None], torch.where(flips[chosen].view(-1, 1, 1, 1).bool(), nearest.flip(3), nearest)]
        return sheet(to_images(torch.cat(rows)), 1 + len(rows[1]))


def compare(ours: Tensor, real: Tensor) -> dict[str, float]:
    """Of descriptions [N, D]. `distance` is their energy distance, and `variety` how far each lies from its nearest.

    Nearest neighbours also expose a generator that draws a few very different pictures over and over.
    """
    scale = (real.var(0, correction=0) + real.var(0, correction=0).mean() + 1e-4).sqrt() * real.shape[1] ** 0.5
    ours, real = (ours / scale).double(), (real / scale).double()
    distance = 2 * torch.cdist(ours, real).mean() - torch.cdist(ours, ours).mean() - torch.cdist(real, real).mean()
    count = min(len(ours), len(real))  # the more there are, the nearer the nearest
    spacings = [torch.cdist(x[:count], x[:count]).fill_diagonal_(torch.inf).amin(1).mean() for x in (ours, real)]
    variety = {"variety": (spacings[0] / spacings[1]).item()} if 1e-4 < spacings[1] < torch.inf else {}
    return {"distance": distance.item(), **variety}


def crossed_samples(model: Model) -> Image.Image:
    """A row shares its geometry, and a column its appearance."""
    rows, columns = (4, 8) if model.resolution <= 128 else (2, 4)
    latents = model.map(model.z_for(range(columns)), truncation=1)
    crossed = latents[:rows, None].where(model.generator.columns_of("geometry"), latents)
    return sheet(to_images(model.synthesize(crossed.flatten(0, 1))), columns)


def _thumbnails(pictures: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(pictures, _THUMBNAIL)

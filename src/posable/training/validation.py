"""Validates a generator in training: how real its samples look, whether they can be posed, and two sheets of them."""

from collections.abc import Callable
from functools import cached_property, partial

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.grid import adaptive_pool
from posable.core.model import Model
from posable.core.pictures import sheet, to_images, to_tensor
from posable.perception.resnet import ResNetFeatures
from posable.training.callbacks.dispatch import task
from posable.training.objective import seeded
from posable.training.pictures import Pictures
from posable.training.recipes.quick.losses import alignment_loss
from posable.training.recipes.spec import Sheets

_SAMPLES = 64
_SPLIT_PAIRS = 24
_REAL = 256
_LARGEST_VIEW = 128
_BATCH = 8
_SEARCHED_AT_EVERY_SAVE = 1_000  # more pictures than this are searched only at the end
_THUMBNAIL = 32
_NEIGHBOURS = 4
_SMALLEST_TILE = 128  # pixels of a picture on a sheet


class Validator:
    """Measures and draws the model as its weights are at the time of each call."""

    def __init__(self, model: Model, pictures: Pictures, placement: Placement, *, mirror: bool) -> None:
        self._model = model
        self._pictures = pictures
        self._placement = placement
        self._mirror = mirror

    def metrics(self) -> dict[str, float]:
        """Return those of `compare` and, if z has a pose, of `measure_split`. The seeds are fixed."""
        samples = (self._samples(range(first, first + _BATCH)) for first in range(0, _SAMPLES, _BATCH))
        metrics = compare(torch.cat([*map(self._pooled_features, samples)]), self._real_features)
        if geometry_dim := self._model.generator.geometry_dim:
            z = self._model.z_for(range(2 * _SPLIT_PAIRS))
            metrics |= measure_split(partial(self._model.generate, truncation=1), z, geometry_dim, self._resnet)
        return metrics

    def preview(self) -> Sheets:
        """Return a grid of samples."""
        return {"samples.png": crossed_samples(self._model)}

    def sheets(self, is_last: bool) -> Sheets:
        """Return a grid of samples and, for a small set or at the last save, their nearest training pictures."""
        sheets = self.preview()
        if is_last or len(self._pictures.dataset) <= _SEARCHED_AT_EVERY_SAVE:
            samples = self._samples(range(8 if self._model.resolution <= 128 else 4))
            sheets["nearest.png"] = self._beside_nearest(samples)
        return sheets

    def _samples(self, seeds: range) -> Tensor:
        return self._model.generate(self._model.z_for(seeds), truncation=1).clamp(-1, 1).cpu()

    @cached_property
    def _resnet(self) -> ResNetFeatures:
        return ResNetFeatures(self._placement)

    @cached_property
    def _real_features(self) -> Tensor:
        chosen = torch.randperm(len(self._pictures.dataset), generator=seeded(0))[:_REAL]
        return torch.cat([self._pooled_features(self._load(batch)) for batch in chosen.split(_BATCH)])

    def _pooled_features(self, pictures: Tensor) -> Tensor:
        view = self._resnet.view(pictures.to(self._placement.device), min(pictures.shape[-1], _LARGEST_VIEW))
        return torch.cat([layer.float().mean((2, 3)) for layer in view.features], dim=1).cpu()

    def _load(self, indices: Tensor) -> Tensor:
        return to_tensor(self._pictures.dataset.load(indices.tolist()), "cpu")

    def _beside_nearest(self, samples: Tensor) -> Image.Image:
        """Draw each sample beside its nearest training pictures, by the L2 distance between 32 px copies.

        The pictures are read in batches, so only their distances stay in memory.
        """
        count = len(self._pictures.dataset)
        wanted = _thumbnails(samples)
        sides = torch.stack([wanted, wanted.flip(3)] if self._mirror else [wanted]).flatten(2)
        distances = torch.empty(len(sides), len(samples), count)
        with task("finding the nearest pictures", count, can_cancel=False) as advance:
            for batch in torch.arange(count).split(max(1, 2**20 // samples.shape[-1] ** 2)):
                distances[:, :, batch] = torch.cdist(sides, _thumbnails(self._load(batch)).flatten(1))
                advance(len(batch))
        least, flipped = distances.min(0)
        rows = []
        for sample, row, flips in zip(samples, least, flipped, strict=True):
            chosen = row.topk(min(_NEIGHBOURS, count), largest=False).indices
            nearest = self._load(chosen)
            rows += [sample[None], torch.where(flips[chosen].view(-1, 1, 1, 1).bool(), nearest.flip(3), nearest)]
        return _enlarged_sheet(torch.cat(rows), 1 + len(rows[1]))


def compare(ours: Tensor, real: Tensor) -> dict[str, float]:
    """Compare the features [N, D] of samples with those of real pictures.

    `distance` is their energy distance. `variety` is the mean distance to the nearest neighbour among the samples, over
    that among real pictures. It also exposes a generator that draws a few very different pictures over and over.
    """
    scale = (real.var(0, correction=0) + real.var(0, correction=0).mean() + 1e-4).sqrt() * real.shape[1] ** 0.5
    ours = (ours / scale).double()
    real = (real / scale).double()
    distance = 2 * torch.cdist(ours, real).mean() - torch.cdist(ours, ours).mean() - torch.cdist(real, real).mean()
    count = min(len(ours), len(real))  # the more there are, the nearer the nearest
    spacings = [torch.cdist(x[:count], x[:count]).fill_diagonal_(torch.inf).amin(1).mean() for x in (ours, real)]
    variety = {"variety": (spacings[0] / spacings[1]).item()} if 1e-4 < spacings[1] < torch.inf else {}
    return {"distance": distance.item(), **variety}


def measure_split(
    draw: Callable[[Tensor], Tensor], z: Tensor, geometry_dim: int, resnet: ResNetFeatures
) -> dict[str, float]:
    """Return how far things move under a new pose and under a new look, over how far they do between unrelated samples.

    Each code of z's first half takes the look of one in its second half, which is also that one in a new pose.
    """

    def parts(codes: Tensor) -> Tensor:
        views = (F.interpolate(draw(batch), _LARGEST_VIEW, mode="area").clamp(-1, 1) for batch in codes.split(_BATCH))
        return torch.cat([resnet(view, depth=2)[1] for view in views])

    first, second = z.chunk(2)
    posed, dressed = parts(first), parts(second)
    crossed = parts(torch.cat([first[:, :geometry_dim], second[:, geometry_dim:]], dim=1))
    unrelated = alignment_loss(posed, dressed)
    return {
        "pose_motion": (alignment_loss(dressed, crossed) / unrelated).item(),
        "look_motion": (alignment_loss(posed, crossed) / unrelated).item(),
    }


def crossed_samples(model: Model) -> Image.Image:
    """Return a sheet of samples in which a row shares its geometry, and a column its appearance."""
    rows = 4 if model.resolution <= 128 else 2
    columns = rows + 2
    latents = model.map(model.z_for(range(columns)), truncation=1)
    crossed = latents[:rows, None].where(model.generator.columns_of("geometry"), latents)
    return _enlarged_sheet(model.synthesize(crossed.flatten(0, 1)), columns)


def _enlarged_sheet(pictures: Tensor, columns: int) -> Image.Image:
    """Arrange pictures in a grid, repeating the pixels of small ones so that their details can be judged."""
    factor = max(1, _SMALLEST_TILE // max(pictures.shape[2:]))
    return sheet(to_images(F.interpolate(pictures.float(), scale_factor=factor)), columns)


def _thumbnails(pictures: Tensor) -> Tensor:
    return adaptive_pool(pictures, _THUMBNAIL)

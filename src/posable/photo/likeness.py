"""How like a photo's crop a generated picture is, in what the generator can draw and whatever the light."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.grid import adaptive_pool, antialiased
from posable.core.pictures import without_alpha
from posable.core.sizes import fitted_size
from posable.photo.features import resnet_for, to_picture
from posable.photo.source import Photo
from posable.pose.flows import resized
from posable.pose.space import pose_space
from posable.subject.crop import Crop
from posable.subject.frame import Frame

_SIDE = 192  # larger pictures are compared at this size
_SPREAD = 0.35  # this power of `PoseSpace.subject` reaches from the subject's steadiest parts to its outline
_LEAST_WEIGHT = 0.05  # of the background, where that of those parts is 1
_PIXEL_WEIGHT = 1.5
_FEATURE_WEIGHTS = (3.0, 2.0, 1.5)  # of ResNet-18's layers 1 to 3
_OUTLIER = 0.3  # a squared distance of unit features, beyond which a place is likely a hat, glasses or a hand
_COLOUR_WEIGHT = 2.0
_COLOUR_CELLS = 16
_ALIGNMENT_UNITS = (0.1, 0.1, 0.2, 0.2)  # of shift, log scale and radians, to suit the latent's learning rate
_MOST_ALIGNMENT = 2.5  # units


class Likeness:
    """The loss of a fit. Both pictures are first given the levels of the generator's average one.

    The drawn picture is shifted, scaled and turned by `alignment`, which may be optimised too: a generator that was
    trained on aligned pictures can match a loose crop only by leaving the latents that it poses well.
    """

    @torch.inference_mode(False)
    @torch.no_grad()
    def __init__(self, generator: Generator, photo: Photo, crop: Crop) -> None:
        self._crop = crop
        self._resnet = resnet_for(generator)
        size = fitted_size(generator.shape[::-1], _SIDE)
        self._seen = to_picture(crop.cut(photo.pixels, size), generator.channels, generator.device).clone()
        self._sharpest = fitted_size(size, round(crop.frame.extent.max()))[::-1]
        subject = resized(pose_space(generator).subject, size[::-1]).to(generator.device)[None, None]
        weights = (subject**_SPREAD).clamp(min=_LEAST_WEIGHT)
        self._middle = subject ** (2 * _SPREAD)
        self._usual = self._levels(
            antialiased(without_alpha(generator.synthesize(generator.mean_latent())), size[::-1])
        )
        self._wanted = self._described(self._seen)
        self._seen_contrast = self._levels(self._seen)[1]
        self._weights = [adaptive_pool(weights, each.shape[2:]) for each in self._wanted]
        self._colour_weights = adaptive_pool(weights, _COLOUR_CELLS)
        self.alignment = self._seen.new_zeros(4, requires_grad=True)

    def __call__(self, drawn: Tensor) -> Tensor:
        drawn = self._in_crop(drawn)
        (pixels, *features), (wanted, *wanted_features) = self._described(drawn), self._wanted
        loss = _PIXEL_WEIGHT * _mean((pixels - wanted).abs(), self._weights[0])
        layers = zip(_FEATURE_WEIGHTS, features, wanted_features, self._weights[1:], strict=True)
        for weight, ours, theirs, weights in layers:
            distances = (ours - theirs).square().sum(1, keepdim=True)
            loss = loss + weight * _OUTLIER * _mean((distances / _OUTLIER).log1p(), weights)
        colours = _mean(adaptive_pool(drawn - self._seen, _COLOUR_CELLS).abs(), self._colour_weights)
        contrasts = (self._levels(drawn)[1] - self._seen_contrast).abs().mean()
        return loss + _COLOUR_WEIGHT * (colours + contrasts)

    @torch.no_grad()
    def misplacement(self, drawn: Tensor) -> float:
        """Return the fraction of the subject's parts that a picture draws beside their places in the photo."""
        ours, theirs = (each[2] for each in (self._described(self._in_crop(drawn)), self._wanted))
        ours, theirs = (each - each.mean((2, 3), keepdim=True) for each in (ours, theirs))
        shifted = F.unfold(theirs, 5, padding=2).view(len(theirs[0]), 25, *theirs.shape[2:])
        likeness = F.avg_pool2d((shifted * ours[0, :, None]).sum(0), 5, stride=1, padding=2)
        return float(_mean((likeness.argmax(0) != 12).float()[None, None], self._middle))  # the middle one is no shift

    def aligned_crop(self) -> Crop:
        """Return the part of the photo that the drawn picture covers."""
        *shift, growth, turn = self._amounts().tolist()
        centre = self._crop.to_pixels(self._crop.box.centre + np.array(shift))
        frame = Frame.around(centre, self._crop.frame.extent * math.exp(growth))
        return Crop(frame, math.remainder(self._crop.angle + math.degrees(turn), 360))

    def _amounts(self) -> Tensor:
        return self.alignment.clamp(-_MOST_ALIGNMENT, _MOST_ALIGNMENT) * self.alignment.new_tensor(_ALIGNMENT_UNITS)

    def _in_crop(self, drawn: Tensor) -> Tensor:
        """Lay a drawn picture over the crop, no sharper than the photo is."""
        shape = self._seen.shape[2:]
        drawn = antialiased(antialiased(without_alpha(drawn), self._sharpest), shape)
        amounts = self._amounts()
        cos, sin = amounts[3].cos(), amounts[3].sin()
        linear = torch.stack([cos, -sin, sin, cos]).view(2, 2) / amounts[2].exp()
        sides = amounts.new_tensor(shape[::-1]) / max(shape)
        matrix = torch.cat([linear * sides, -2 * linear @ amounts[:2, None]], dim=1) / sides[:, None]
        grid = F.affine_grid(matrix[None], list(drawn.shape), align_corners=False)
        return F.grid_sample(drawn, grid, padding_mode="border", align_corners=False)

    def _levels(self, picture: Tensor) -> tuple[Tensor, Tensor]:
        mean = _mean(picture, self._middle, (2, 3))
        return mean, (_mean((picture - mean).square(), self._middle, (2, 3)) + 1e-4).sqrt()

    def _described(self, picture: Tensor) -> list[Tensor]:
        """Return a picture in the usual levels, and then its unit features."""
        mean, deviation = self._levels(picture)
        levelled = (picture - mean) / deviation * self._usual[1] + self._usual[0]
        return [levelled, *(F.normalize(each.float(), eps=1e-3) for each in self._resnet(levelled))]


def _mean(values: Tensor, weights: Tensor, over: tuple[int, ...] | None = None) -> Tensor:
    """Return a weighted mean over some dimensions, which are kept, or over all. The weights may be a larger map."""
    weights = adaptive_pool(weights, values.shape[2:])
    return (values * weights).mean(over, keepdim=over is not None) / weights.mean()

"""The pose field: a smooth warp of a feature map, which makes the motions that a model has never seen.

A field is a backward flow [2, h, w]: the picture shows at x what was drawn at x + field(x).
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator, Stage
from posable.core.grid import pixel_centres, sides
from posable.core.warp import warp
from posable.pose.flows import (
    GRID,
    as_flow,
    as_points,
    composed,
    fit_similarities,
    gradient_of,
    origins,
    places_of,
    read,
    relative,
    resized,
    similarities,
    similarity_flow,
)

NO_FIELD = torch.zeros(2, 1, 1)  # it broadcasts, so fields can be added and interpolated whether or not they are set

_NO_POINTS = torch.zeros(0, 2)
_EDGE = 0.15  # of the picture: the band that stretches, so that little is pulled in from beyond the edge
_MIRRORED = 0.012  # how much may be, as a mirror image; more would show a second ear
_OVERHOLD = 1.45  # a field of few flows makes only part of so narrow a stretch. More would resist drags of ears.
_POINTS_WEIGHT = 30.0  # of all dragged points together, against the whole picture
_LEAST_WEIGHT = 0.1  # of a place far from the subject, where that of the subject is 1
_STIFFNESS = 0.25  # of the picture: the length over which a wrong slope is as bad as a wrong move
_RIDGE = 1e-4  # as a fraction of the mean squared flow of a column


class Pose(NamedTuple):
    """All that a drag changes."""

    latent: Tensor  # [1, latent_dim]
    drag_offset: Tensor  # what all drags on this pose have added to the latent, which the solver bounds
    field: Tensor = NO_FIELD  # the pose field, where it is no part of the latent

    def plus(self, change: Tensor) -> "Pose":
        return self._replace(latent=self.latent + change, drag_offset=self.drag_offset + change)

    def undragged(self) -> "Pose":
        return Pose(self.latent - self.drag_offset, torch.zeros_like(self.latent))

    def sources(self, points: Tensor) -> Tensor:
        """Return where the latent draws what the picture shows at these points."""
        return points + read(self.field, points)

    def shown(self, sources: Tensor) -> Tensor:
        """Return where the picture shows what the latent draws at these points."""
        return origins(self.field, sources) if self.field.any() else sources


class PoseField(ABC):
    """Reads and sets a generator's field, wherever that is kept."""

    learned_move = math.inf  # a move this long is one that the generator has learned to make with its field

    def __init__(self, subject: Tensor) -> None:
        self._subject = subject

    @abstractmethod
    def of(self, pose: Pose) -> Tensor:
        """Return the whole field of a pose."""

    def warped(self, pose: Pose, flow: Tensor, points: Tensor = _NO_POINTS) -> Pose:
        """Return the pose whose picture is warped by a backward flow, above all at some points.

        The rim is let go before the flow, and held again after it. Otherwise each move there and back would stretch it.
        """
        base = pose.undragged()
        field, undragged = self.of(pose), self.of(base)
        dragged = relative(field, undragged)
        similarity, held = self.whole_move(dragged, base)
        parts = dragged - held
        # Unlike a flow, a similarity can be read beyond the edge.
        moves = torch.tensordot(similarity, similarities(places_of(flow) + as_points(flow)), 1)
        before = composed(parts + self._held(similarity_flow(similarity, flow)), undragged)
        after = self._over(composed(flow, parts) + as_flow(moves, flow), undragged)
        return self._nearest(pose, field + after - before, points)

    def whole_move(self, dragged: Tensor, base: Pose) -> tuple[Tensor, Tensor]:
        """Return the amounts [4] of `similarities` in what drags added to a pose's field, and what they alone add."""
        field = self.of(base)
        similarity, held = torch.zeros(4), torch.zeros_like(dragged)
        for _ in range(2):  # as holding the rim disturbs the first fit
            similarity = similarity + fit_similarities(dragged - held, self._subject)
            moved = self._nearest(base, self._over(similarity_flow(similarity, field), field), _NO_POINTS)
            held = relative(self.of(moved), field)
        return similarity, held

    def _over(self, flow: Tensor, field: Tensor) -> Tensor:
        return composed(self._held(flow), field)

    @abstractmethod
    def with_field_of(self, pose: Pose, other: Pose) -> Pose:
        """Return a pose with the whole field of another."""

    @abstractmethod
    def _nearest(self, pose: Pose, field: Tensor, points: Tensor) -> Pose:
        """Return the pose with the field that comes nearest to this one, above all at some points."""

    @abstractmethod
    def _held(self, flow: Tensor) -> Tensor:
        """Return a backward flow that stretches the picture's rim, where it would have smeared its edge."""


def pose_field(generator: Generator, subject: Tensor) -> PoseField:
    """Return the generator's own field if it has one, or else one that is kept beside its latent."""
    return _LatentField(generator, subject) if generator.field_slot else _FreeField(subject)


class _FreeField(PoseField):
    def of(self, pose: Pose) -> Tensor:
        return pose.field.expand(2, *self._subject.shape)

    def with_field_of(self, pose: Pose, other: Pose) -> Pose:
        return pose._replace(field=other.field)

    def _nearest(self, pose: Pose, field: Tensor, points: Tensor) -> Pose:
        return pose._replace(field=field)

    def _held(self, flow: Tensor) -> Tensor:
        return held_inside(flow, _MIRRORED)


class _LatentField(PoseField):
    """An LC-GAN's field is a mixture of a few dozen flows, so it is fitted by least squares."""

    learned_move = 0.045  # about the least that its finest wave can make without moving the next part too

    def __init__(self, generator: Generator, subject: Tensor) -> None:
        super().__init__(subject)
        slot = generator.field_slot
        assert slot is not None
        self._columns = slot.columns
        units = generator.in_slots(torch.eye(slot.width + 1, slot.width, device=generator.device), [slot])
        fields = generator.own_field(units, GRID).cpu() / 2
        self._units = units[:-1]
        self._at_zero = fields[-1]
        self._flows = fields[:-1] - fields[-1]
        weights = _LEAST_WEIGHT + subject.sqrt()
        padded = F.pad(self._flows, [1] * 4, "replicate")
        around = padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1] + padded[..., 1:-1, :-2] + padded[..., 1:-1, 2:]
        bending = (4 * self._flows - around) * _STIFFNESS**2  # so that this metric also counts squared slopes
        self._weighted = (self._flows * weights / weights.sum() + bending).flatten(1).double()
        normal = self._weighted @ self._flows.flatten(1).T.double()
        self._normal = normal + (_RIDGE * normal.diagonal().mean() + 1e-20) * torch.eye(len(normal))

    def of(self, pose: Pose) -> Tensor:
        return self._at_zero + torch.tensordot(pose.latent[0, self._columns].cpu(), self._flows, 1)

    def with_field_of(self, pose: Pose, other: Pose) -> Pose:
        return pose.plus((other.latent - pose.latent)[:, self._columns] @ self._units)

    def _nearest(self, pose: Pose, field: Tensor, points: Tensor) -> Pose:
        change = field - self.of(pose)
        rows = read(self._flows, points).flatten(1).double()
        weight = _POINTS_WEIGHT / max(len(points), 1)
        wanted = self._weighted @ change.flatten().double() + weight * rows @ read(change, points).flatten().double()
        amounts = torch.linalg.solve(self._normal + weight * rows @ rows.T, wanted)
        return pose.plus(amounts.float().to(self._units)[None] @ self._units)

    def _held(self, flow: Tensor) -> Tensor:
        # A few dozen flows cannot both tilt the subject and hold the corners, without twisting the subject.
        tilt = as_flow(similarities(places_of(flow) - 0.5)[3], flow) * fit_similarities(flow, self._subject)[3]
        return flow.lerp(tilt + held_inside(flow - tilt, 0), _OVERHOLD)


def held_inside(field: Tensor, margin: float) -> Tensor:
    """Return a field that reads no further than a margin beyond the picture."""
    places = as_flow(places_of(field), field)
    parts = []
    for along, start, source in zip((1, 0), places, places + field, strict=True):
        for end, inwards in ((0, 1), (-1, -1)):
            depth = inwards * (source - start.select(along, end).unsqueeze(along)) + margin
            excess = (-depth.select(along, end)).clamp(min=0).unsqueeze(along)
            band = _EDGE + excess
            # This power joins the rest smoothly, and leaves the slope at the edge positive.
            source = source + inwards * excess * ((_EDGE - depth) / band).clamp(0, 1) ** (1 + _EDGE / band / 2)
        parts.append(source - start)
    return torch.stack(parts)


def stretch(field: Tensor) -> float:
    """Return the logarithm of the most that a field stretches or squeezes a place, beyond the picture's growth.

    What lies in the band along the edge, or comes from there, is left out, as it gives way to keep the rest whole.
    """
    rows, columns = (max(2, side // 2) for side in field.shape[1:])
    field = resized(field, (rows, columns))
    (xx, xy), (yx, yy) = gradient_of(field)
    even, odd = torch.hypot(2 + xx + yy, xy - yx) / 2, torch.hypot(xx - yy, xy + yx) / 2
    stretches = torch.stack([even + odd, even - odd]).clamp(min=1e-3).log().flatten(1)  # of the singular values
    places = places_of(field)
    middle = places.mean(0)
    is_inner = ((torch.stack([places, places + as_points(field)]) - middle).abs() < middle - _EDGE).all(2).all(0)
    inner = stretches[:, is_inner]
    return float((inner - inner.mean()).abs().max()) if inner.numel() else 0.0


def warped(features: Tensor, field: Tensor, stage: Stage) -> Tensor:
    """Warp a stage's features by a field. Any margin around the picture moves as the picture's edge does."""
    height, width = stage.shape
    left = (features.shape[3] - width) // 2
    margins = left, features.shape[3] - width - left, stage.margin, features.shape[2] - height - stage.margin
    return _resampled(features, F.pad(stage.size * resized(field, stage.shape)[None], margins, "replicate"))


def warped_picture(picture: Tensor, field: Tensor) -> Tensor:
    """Warp pictures [1, C, h, w] by a field."""
    return _resampled(picture, max(picture.shape[2:]) * resized(field, picture.shape[2:])[None])


def _resampled(maps: Tensor, cells: Tensor) -> Tensor:
    """Warp maps by a flow [1, 2, h, w] in cells. Bicubic interpolation keeps them sharp, and reaches two cells far."""
    flow = _mirrored(F.pad(cells, [2] * 4).to(maps.device), rim=2)
    return F.pad(warp(F.pad(maps, [2] * 4, "replicate"), flow, "bicubic"), [-2] * 4)


def _mirrored(cells: Tensor, rim: int) -> Tensor:
    """Convert a flow [1, 2, h, w] in cells to `warp`'s units, and fold back what leads beyond the map or into a rim."""
    lengths = sides(cells.shape[2:], cells.device)
    centres = pixel_centres(cells.shape[2:], cells.device)
    places = centres + 2 * cells / lengths
    edge = 1 - (2 * rim + 1) / lengths
    return (2 * places.clamp(-edge, edge) - places).clamp(-edge, edge) - centres

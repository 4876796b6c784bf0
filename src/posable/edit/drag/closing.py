"""Closing the gap between neighbouring points, such as a lid and its rim, which no tracker can follow.

What lay between the points disappears, so their patches stop matching. The gap is closed by dead reckoning instead,
along the gradient of its width. That gradient is taken on a more typical subject, where it is cleaner.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from posable.analysis.cost import COARSE_SIZE, FINE_SIZE
from posable.analysis.feature_maps import FeatureBand
from posable.analysis.motion import motion_jacobian
from posable.analysis.pose_space import PoseSpace
from posable.core.generator import Generator
from posable.edit.drag.tracker import FeatureTracker

_WIDEST_GAP = 0.05  # of the picture
_CLOSED_GAP = 0.012
_INDIVIDUALITY = 0.2  # how much the typical subject keeps of this one, apart from its pose
_PIN_WEIGHT = 0.3  # a pin should stay, but the gradient is cleaner if its side of the gap gives a little
_STEPS = 4
_STEP_LENGTH = 1.0
_OVERRUN = 1.2  # the gradient flattens within each step


def closing_gaps(points: Tensor, moves: Tensor) -> Tensor:
    """Return the vector [K, 2] from each point to the neighbour it is to meet, or zeros unless all that move do so."""
    gaps = points[None] - points[:, None]
    widths = gaps.norm(dim=2)
    left = (gaps + moves[None] - moves[:, None]).norm(dim=2)
    meets = (left < widths / 2) & (left < _CLOSED_GAP) & (widths < _WIDEST_GAP)
    is_closing = (meets.any(1) | ~moves.any(1)).all()
    return (gaps * meets[..., None]).sum(1) / meets.sum(1, keepdim=True).clamp(min=1) * is_closing


def closing_steps(
    generator: Generator, space: PoseSpace, latent: Tensor, points: Tensor, moves: Tensor, gaps: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield offsets [dimensions] which, added up, close the `gaps` that `closing_gaps` finds.

    Each comes with the fraction of the moves that it should make.
    """
    individual = latent - generator.mean_latent()
    individual = individual - individual @ space.sliders.readout @ space.sliders.directions
    typical = latent - (1 - _INDIVIDUALITY) * individual
    own, usual = (generator.features(each, COARSE_SIZE) for each in (latent, typical))
    middles = points + gaps / 2
    starts = FeatureTracker(own, middles).find(FeatureBand.whole(usual), middles) - gaps / 2
    gaps = gaps * torch.where(moves.any(1, keepdim=True), 1, _PIN_WEIGHT)
    wanted = _OVERRUN * (gaps * moves).sum() / _STEPS
    for index in range(_STEPS):
        places = starts + moves * index / (2 * _STEPS)
        slope = space.per_unit(motion_jacobian(generator, typical, places, FINE_SIZE, radius=0, weights=gaps))
        step = space.local_responses(slope)[0]
        step *= wanted / (slope[0] @ step).clamp(min=1e-20)
        step *= _STEP_LENGTH / space.length(step).clamp(min=_STEP_LENGTH)
        typical = typical + space.change(step[None])
        yield step, slope[0] @ step / (wanted * _STEPS)

"""Decides from a sample of the pictures whether their subjects turn, move their limbs, or need only a warp."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from PIL import Image

from posable.core.devices import Placement
from posable.core.pictures import to_tensor
from posable.models.encoder.layout import MainCurve, describe_layout, residuals, whitened_axes
from posable.models.encoder.warm_start import ENCODER_SIZE
from posable.perception.resnet import ResNetFeatures
from posable.training.recipes.spec import Conditions

PoseKind = Literal["warp", "turn", "articulation"]

_MOST_PICTURES = 256
# In fewer pictures than these, chance alone can look like that kind of pose.
_PICTURES_FOR_TURN = 64
_PICTURES_FOR_ARTICULATION = 200
# docs/lc-gan.md has the values of the sets that these two lie between.
_LEAST_TURN = 0.45
_LEAST_ARTICULATION = 0.095
_WAVES = 6
_TRAITS = 4
_MODES = 3
_BATCH = 32


class Strengths(NamedTuple):
    """How much of each kind of pose a set's layouts show."""

    turn: float  # as `MainCurve.fit_curve` defines it
    articulation: float  # the fraction of their variance in the main modes that the curve and the traits leave


def pose_kind(conditions: Conditions) -> PoseKind:
    """Return what changes the training pictures' layout most."""
    pictures = conditions.some_pictures(_MOST_PICTURES, ENCODER_SIZE)
    if len(pictures) < _PICTURES_FOR_TURN:
        return "warp"
    found = strengths(pictures, conditions.placement)
    # Articulation comes first: it also allows a turn, and a mirror reverses a symmetric subject's limbs too.
    if len(pictures) >= _PICTURES_FOR_ARTICULATION and found.articulation >= _LEAST_ARTICULATION:
        return "articulation"
    return "turn" if found.turn >= _LEAST_TURN else "warp"


@torch.no_grad()
def strengths(pictures: Sequence[Image.Image], placement: Placement) -> Strengths:
    """Measure the kinds of pose in these squares."""
    resnet = ResNetFeatures(placement)
    batches = to_tensor(torch.from_numpy(np.array(pictures)), placement.device).split(_BATCH)
    features = [torch.cat(layers).float().cpu() for layers in zip(*map(resnet, batches), strict=True)]
    layouts = describe_layout(features)
    mirrored = torch.cat([describe_layout(resnet(batch.flip(3))).cpu() for batch in batches])
    curve = MainCurve(layouts.shape[1])
    with torch.random.fork_rng(devices=[]):  # the PCA is randomised, and a set must always get the same answer
        torch.default_generator.manual_seed(0)
        turn = curve.fit_curve(layouts, mirrored)
    waves = curve.fit_rank(layouts, len(layouts))[:, :_WAVES]
    means = residuals(waves, torch.cat([layer.mean((2, 3)) for layer in features], dim=1))
    rest = residuals(torch.cat([waves, means @ whitened_axes(means, _TRAITS).float()], dim=1), layouts)
    in_modes = torch.linalg.eigvalsh(rest @ rest.T)[-_MODES:].sum()
    return Strengths(turn, float(in_modes / (layouts - layouts.mean(0)).square().sum().clamp(min=1e-3)))

"""Mixtures of the natural motions that each do one thing to the subject: pose sliders, and the pose of another latent.

A generator with a geometry code of its own needs neither, as that code holds nothing but the pose.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.pose.angles import Angles
from posable.pose.cache import once_per_generator
from posable.pose.field import Pose
from posable.pose.rotation import rotated
from posable.pose.space import PoseSpace, pose_space

_SLIDERS = 12
_BORROWED_MOTIONS = 3  # the later ones also restyle the subject


class PoseSliders(NamedTuple):
    """Directions of the latent that pose the subject, from the strongest."""

    directions: Tensor  # [sliders, latent_dim]
    readout: Tensor  # [latent_dim, sliders]: how far any change of the latent moves the picture as each slider does
    strengths: Tensor  # [sliders]


def pose_sliders(generator: Generator) -> PoseSliders:
    """Return the pose sliders: a pivoted Cholesky factorisation of the covariance of the motion.

    The first is the subject's principal motion. Each later one moves the place that can still move most, and the rest
    leave that place alone.
    """
    space = pose_space(generator)
    left = _fields(space, space.statistics.steadiness)
    pattern = left @ torch.linalg.svd(left, full_matrices=False).Vh[0]
    mixtures = []
    strengths = []
    for _ in range(min(_SLIDERS, len(left))):
        field = F.normalize(pattern, dim=0) @ left
        peak = field[field.abs().argmax()]
        mixtures.append(F.normalize(pattern, dim=0) * peak.sign())  # whichever sign the library chose
        strengths.append(peak.abs())
        left = left - mixtures[-1][:, None] * (mixtures[-1] @ left)
        pattern = left[:, left.norm(dim=0).argmax()]
    mixing = torch.stack(mixtures)
    changes, readout, _ = space.motions
    return PoseSliders(mixing @ changes, readout @ mixing.T, torch.stack(strengths).cummin(0).values)


def with_pose_of(generator: Generator, latent: Tensor, other: Tensor, *, keeps_shape: bool = False) -> Tensor:
    """Return a latent whose geometry slots give the subject of one latent the pose of another.

    A geometry code also holds the subject's outline and framing. With `keeps_shape`, only its angles are taken.
    """
    if generator.geometry_dim:
        return _with_angles_of(generator, latent, other) if keeps_shape else other
    # Here those slots also say who the subject is, so only the main motions are taken.
    space = pose_space(generator)
    return latent + space.offsets.of(other - latent) @ _main_amounts(generator) @ space.motions.changes


def _with_angles_of(generator: Generator, latent: Tensor, other: Tensor) -> Tensor:
    space = pose_space(generator)
    start, end = (Pose(each, torch.zeros_like(each)) for each in (latent, other))
    *degrees, roll = space.angles_of(end).since(space.angles_of(start))
    turned = start._replace(latent=start.latent + space.change_of(torch.tensor(degrees) @ space.rotation.amounts))
    return rotated(generator, turned, latent, Angles(0, 0, roll)).latent


def typical_pose(generator: Generator, latent: Tensor) -> Tensor:
    """Truncate a fitted latent's geometry code until it is no further from the mean than a random one usually is.

    A fit goes much further, to match a photo's outline and framing. On another subject that melts the face.
    """
    if not generator.geometry_dim:
        return latent  # only its main motions are ever taken
    geometry = generator.columns_of("geometry")
    mean = generator.mean_latent()
    axes = generator.latent_stats("geometry").axes.cpu()
    deviations = (latent - mean)[0, geometry].cpu().view(-1, axes.shape[1]) @ torch.linalg.pinv(axes, rtol=1e-3)
    length = float(deviations.square().mean().sqrt())
    return mean.lerp(latent, 1 / max(length, 1)).where(geometry, latent)


@once_per_generator
def _main_amounts(generator: Generator) -> Tensor:
    """Return the map [dimensions, motions] from an offset to the natural motions that repeat its main motions."""
    space = pose_space(generator)
    statistics = space.statistics
    weights = statistics.steadiness.square()
    mixing, sizes, patterns = torch.linalg.svd(_fields(space, weights).cpu(), full_matrices=False)
    main = slice(_BORROWED_MOTIONS)
    readout = (patterns[main].T / sizes[main].clamp(min=1e-12)) @ mixing[:, main].T
    return statistics.jacobian.T @ ((statistics.modes * weights).flatten(1) @ readout.to(weights))


def _fields(space: PoseSpace, weights: Tensor) -> Tensor:
    """Return the first-order motion that each natural motion causes, times weights [h, w], flattened."""
    modes = space.offsets.of(space.motions.changes) @ space.statistics.jacobian.T
    return (torch.tensordot(modes, space.statistics.modes, 1) * weights).flatten(1)

"""The transformer's training data (section 3.2): pairs of latents, and the motion between their pictures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from posable.core.generator import Generator
from posable.core.pictures import to_images
from posable.models.transformer.network import features_at
from posable.perception.flow import Estimator, log_expansion, sample

Flows = Callable[[Tensor, Tensor], list[np.ndarray]]  # from a start latent to each of several others


class Pairs(NamedTuple):
    """N perturbations of one latent, seen at P points. A batch of them has one more axis in front."""

    rows: Tensor  # [slots, width]: the geometry before
    changes: Tensor  # [N, slots, width]
    points: Tensor  # [P, 2]
    features: Tensor  # [P, C]
    motion: Tensor  # [P, N, 3]: the flow, and minus the log expansion, so that coming nearer is negative
    peaks: Tensor  # [N, 2]: the largest flow and the largest log expansion anywhere

    def at(self, chosen: slice) -> "Pairs":
        """Return one latent's pairs at some of their points."""
        return self._replace(points=self.points[chosen], features=self.features[chosen], motion=self.motion[chosen])


class Pool(nn.Module):
    """A replay buffer of the latest pairs. It is a module so that checkpoints hold it, and resuming is exact."""

    added: Tensor

    def __init__(self, capacity: int, like: Pairs) -> None:
        super().__init__()
        self.capacity = capacity
        self.register_buffer("added", torch.tensor(0))
        for name, value in like._asdict().items():
            self.register_buffer(name, value.new_zeros(capacity, *value.shape))

    def add(self, pairs: Pairs) -> None:
        for name, value in pairs._asdict().items():
            self.get_buffer(name)[int(self.added) % self.capacity] = value
        self.added += 1

    def choose(self, count: int, random: torch.Generator) -> Pairs:
        chosen = torch.randint(min(int(self.added), self.capacity), (count,), generator=random)
        return Pairs(*(self.get_buffer(name)[chosen] for name in Pairs._fields))


def random_start(generator: Generator, psi: float, random: torch.Generator) -> tuple[Tensor, Tensor | None]:
    """Return a random truncated latent (equation 2), and the class that it was drawn from."""
    label = torch.randint(generator.classes, (1,), generator=random).to(generator.device) if generator.classes else None
    return generator.mean_latent().lerp(_random_latents(generator, 1, random, label), psi), label


def perturbations(
    generator: Generator, start: Tensor, label: Tensor | None, count: int, phi: float, random: torch.Generator
) -> Tensor:
    """Return changes [count, slots, width] that move each geometry row towards another random one (equation 3)."""
    rows = generator.geometry_rows(start)[0]
    others = generator.geometry_rows(_random_latents(generator, count * len(rows), random, label))[:, 0]
    return phi * (others.unflatten(0, (count, len(rows))) - rows)


def optical_flows(
    draw: Callable[[Tensor], Tensor], estimator: Estimator, start: Tensor, ends: Tensor
) -> list[np.ndarray]:
    """Return the optical flow from the picture of one latent to those of others."""
    first, *seconds = to_images(draw(torch.cat([start, ends])))
    return [estimator(first, second) for second in seconds]


@torch.no_grad()
def observe(
    generator: Generator, flows_from: Flows, start: Tensor, changes: Tensor, points: Tensor, feature_size: int
) -> Pairs:
    """Measure the flow that each change causes, and sample it at `points`."""
    flows = flows_from(start, start + generator.geometry_change(changes))
    fields = np.stack([np.dstack([flow, -log_expansion(flow)]) for flow in flows], axis=2)
    peaks = np.stack([np.linalg.norm(fields[..., :2], axis=3), np.abs(fields[..., 2])], axis=3).max((0, 1))
    motion = start.new_tensor(sample(fields, points.numpy()))
    points = points.to(start)
    features = features_at(generator.features(start, feature_size)[0], points)
    return Pairs(generator.geometry_rows(start)[0], changes, points, features, motion, start.new_tensor(peaks))


def _random_latents(generator: Generator, count: int, random: torch.Generator, label: Tensor | None) -> Tensor:
    z = torch.randn(count, generator.z_dim, generator=random).to(generator.device)
    return generator.map(z, None if label is None else label.expand(count))

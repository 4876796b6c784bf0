"""The seeded noise maps that stand in where a file holds none, because its network drew fresh noise every time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor


def seeded_noise(shapes: Iterable[Sequence[int]]) -> Iterator[Tensor]:
    """Draw a standard normal map for each layer, given the layers' shapes in running order."""
    random = torch.Generator().manual_seed(0)
    return (torch.randn(*shape, generator=random) for shape in shapes)


def names_if_seeded(maps: Mapping[str, Tensor]) -> set[str]:
    """Return the names of a network's noise maps if they are those of `seeded_noise`, and otherwise no names."""
    pairs = zip(maps.values(), seeded_noise(noise.shape for noise in maps.values()), strict=True)
    return set(maps) if all(torch.allclose(noise.cpu(), seeded, atol=1e-4) for noise, seeded in pairs) else set()

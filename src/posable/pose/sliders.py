"""A generator's directions, in order of how much each changes the picture."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.errors import PosableError
from posable.core.generator import KINDS, Directions, Generator, Kind
from posable.pose.cache import once_per_generator
from posable.pose.cost import is_large
from posable.pose.directions import latentclr, sefa
from posable.pose.disk_cache import cached_on_disk
from posable.pose.main_motions import pose_sliders

Source = Literal["pose", "own", "sefa", "latentclr"]

_BASE_PICTURES = 2
_NOUNS = {"geometry": "Pose", "appearance": "Look"}


@dataclass(frozen=True)
class Slider:
    """One slider. Its value is in standard deviations, so nearly all of the model's pictures lie within 3 of zero."""

    name: str  # the kind and the axis, such as "geometry 12"
    kind: Kind
    effect: float  # as a fraction of the strongest slider of its kind
    title: str  # as people call it
    _direction: Tensor = field(compare=False, repr=False)

    @property
    def direction(self) -> Tensor:
        """What one unit of the slider adds to a latent, as [latent_dim]."""
        return self._direction.clone()


@dataclass(frozen=True)
class SliderBank:
    """A generator's sliders, with what each adds to the latent and how its value is read from one."""

    sliders: tuple[Slider, ...]
    directions: Tensor  # [sliders, latent_dim]
    readout: Tensor  # [latent_dim, sliders]
    centre: Tensor  # [1, latent_dim]

    def values_of(self, latent: Tensor) -> dict[tuple[Kind, str], float]:
        """Return where each slider stands for a latent, by its kind and name."""
        values = ((latent - self.centre) @ self.readout)[0].tolist()
        return {(slider.kind, slider.name): value for slider, value in zip(self.sliders, values, strict=True)}

    def direction(self, name: str) -> Tensor:
        """Return what one unit of a slider adds to the latent."""
        return self.directions[[slider.name for slider in self.sliders].index(name)]


def example_slider(title: str, kind: Kind, direction: Tensor) -> Slider:
    """Return a slider that was made from examples. Its name comes from its direction, so it never means another."""
    digest = hashlib.sha256(direction.cpu().numpy().tobytes()).hexdigest()
    return Slider(f"examples {digest[:12]}", kind, 1.0, title, direction)


def extended(bank: SliderBank, added: Sequence[Slider]) -> SliderBank:
    """Return a bank in which more sliders lead those of their kind. They stand at zero for every latent."""
    if not added:
        return bank
    sliders = *added, *bank.sliders
    order = sorted(range(len(sliders)), key=lambda index: KINDS.index(sliders[index].kind))
    directions = torch.cat([torch.stack([slider.direction for slider in added]), bank.directions])
    readout = F.pad(bank.readout, (len(added), 0))
    return SliderBank(tuple(sliders[index] for index in order), directions[order], readout[:, order], bank.centre)


def titled(bank: SliderBank, titles: Mapping[str, str]) -> tuple[Slider, ...]:
    """Return a bank's sliders with these titles, which are keyed by the sliders' names."""
    return tuple(replace(each, title=titles.get(each.name, each.title)) for each in bank.sliders)


def check_source(source: str | None, generator: Generator | None = None) -> Source:
    """Return a valid source of sliders. None stands for the generator's pose sliders if it has any, or its own."""
    if source is None:
        return "pose" if generator is not None and not generator.geometry_dim else "own"
    if source not in _BANKS:
        raise PosableError(f"Unknown sliders {source!r}. Use 'pose', 'own', 'sefa' or 'latentclr'.")
    return cast(Source, source)


def slider_bank(generator: Generator, source: Source = "own") -> SliderBank:
    """Return the geometry sliders and then the appearance sliders of one source, each from the strongest."""
    return _BANKS[source](generator)


def _pose_bank(generator: Generator) -> SliderBank:
    """Put the pose space's sliders in place of the generator's own geometry sliders, unless it has a geometry code."""
    own = slider_bank(generator)
    if generator.geometry_dim:
        return own
    pose = pose_sliders(generator)
    effects = (pose.strengths / pose.strengths[0].clamp(min=1e-12)).tolist()
    sliders = [
        Slider(f"pose {index}", "geometry", effect, f"Pose {index + 1}", pose.directions[index])
        for index, effect in enumerate(effects)
    ]
    looks = [index for index, slider in enumerate(own.sliders) if slider.kind == "appearance"]
    return SliderBank(
        (*sliders, *(own.sliders[index] for index in looks)),
        torch.cat([pose.directions, own.directions[looks]]),
        torch.cat([pose.readout, own.readout[:, looks]], dim=1),
        own.centre,
    )


def _bank(prefix: str, find: Callable[[Generator, Kind], Directions], generator: Generator) -> SliderBank:
    sliders: list[Slider] = []
    directions = []
    for kind in (kind for kind in KINDS if generator.columns_of(kind).any()):
        moves, strengths = find(generator, kind)
        # Hundreds of pictures from a large model would take minutes.
        effects = strengths if is_large(generator) else _measured_effects(generator, f"{prefix}{kind}", moves)
        effects, order = (effects / effects.max().clamp(min=1e-12)).nan_to_num(0).sort(descending=True, stable=True)
        for rank, (axis, effect) in enumerate(zip(order.tolist(), effects.tolist(), strict=True), 1):
            sliders.append(Slider(f"{prefix}{kind} {axis}", kind, effect, f"{_NOUNS[kind]} {rank}", moves[axis]))
        directions.append(moves[order])
    stacked = torch.cat(directions)
    readout = torch.linalg.pinv(stacked.cpu().double(), rtol=1e-6).float().to(generator.device)
    return SliderBank(tuple(sliders), stacked, readout, generator.mean_latent())


_BANKS = {
    "pose": once_per_generator(_pose_bank),
    "own": once_per_generator(partial(_bank, "", lambda generator, kind: generator.directions(kind))),
    "sefa": once_per_generator(partial(_bank, "sefa ", sefa)),
    "latentclr": once_per_generator(partial(_bank, "latentclr ", latentclr)),
}


def _measured_effects(generator: Generator, name: str, moves: Tensor) -> Tensor:
    name = f"effects-{name.replace(' ', '-')}-{len(moves)}"
    return cached_on_disk(generator, name, 1, lambda: (_mean_changes(generator, moves),))[0]


def _mean_changes(generator: Generator, moves: Tensor) -> Tensor:
    """Return the mean absolute change that each move makes to a few pictures."""
    latents = generator.sample_latents(_BASE_PICTURES, torch.Generator().manual_seed(0))
    effects = []
    for base in generator.mean_latent().lerp(latents, 0.7).split(1):
        before = generator.synthesize(base)
        changes = [(generator.synthesize(base + part) - before).abs().mean((1, 2, 3)) for part in moves.split(8)]
        effects.append(torch.cat(changes))
    return torch.stack(effects).mean(0)

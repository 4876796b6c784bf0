"""A generator's directions, in order of how much each changes the picture."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, cast

import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import KINDS, Directions, Generator, Kind
from posable.pose.cache import once_per_generator
from posable.pose.cost import is_large
from posable.pose.directions import latentclr, sefa
from posable.pose.disk_cache import cached_on_disk
from posable.pose.field import NO_FIELD, Pose
from posable.pose.main_motions import pose_sliders

Source = Literal["pose", "own", "sefa", "latentclr"]
Origin = Literal["examples", "step", "direction", "rig"]

_BASE_PICTURES = 2
_NOUNS = {"geometry": "Pose", "appearance": "Look"}


@dataclass(frozen=True)
class Slider:
    """One slider. A model's own is in standard deviations, so nearly all of its pictures lie within 3 of zero.

    A control or an added slider stands at 0 on every new picture, and 1 is its whole gesture.
    """

    name: str  # the kind and the axis, such as "geometry 12", or a control's name
    kind: Kind
    effect: float  # as a fraction of the strongest slider of its kind
    title: str  # as people call it
    _direction: Tensor | Callable[[], Tensor] = field(compare=False, repr=False)
    ends: tuple[float, float] | None = None  # of a gesture's natural range
    pose_field: Tensor = field(default=NO_FIELD, compare=False, repr=False)  # what one unit adds to a picture's

    @property
    def direction(self) -> Tensor:
        """What one unit of the slider adds to a latent, as [latent_dim]."""
        return (self._direction if isinstance(self._direction, Tensor) else self._direction()).clone()

    def moved(self, pose: Pose, amount: float) -> Pose:
        """Return a pose after the slider has been moved by some amount."""
        return pose._replace(latent=pose.latent + amount * self.direction, field=pose.field + amount * self.pose_field)


@dataclass(frozen=True)
class SliderBank:
    """A generator's sliders, with how each one's value is read from a latent."""

    sliders: tuple[Slider, ...]
    readout: Tensor  # [latent_dim, own sliders]
    centre: Tensor  # [1, latent_dim]
    added: frozenset[str] = frozenset()  # the names of the other sliders, which stand at zero for every latent

    def values_of(self, latent: Tensor) -> dict[tuple[Kind, str], float]:
        """Return where each slider stands for a latent, by its kind and name."""
        values = iter(((latent - self.centre) @ self.readout)[0].tolist())
        return {(each.kind, each.name): 0.0 if each.name in self.added else next(values) for each in self.sliders}

    def direction(self, name: str) -> Tensor:
        """Return what one unit of a slider adds to the latent."""
        return next(slider for slider in self.sliders if slider.name == name).direction


def added_slider(
    origin: Origin,
    title: str,
    kind: Kind,
    direction: Tensor,
    ends: tuple[float, float] | None = None,
    pose_field: Tensor = NO_FIELD,
) -> Slider:
    """Return a slider that the user made. Its name comes from what it does, so it never means another."""
    parts = (direction, pose_field) if pose_field.any() else (direction,)
    digest = hashlib.sha256(b"".join(part.cpu().numpy().tobytes() for part in parts)).hexdigest()
    return Slider(f"{origin} {digest[:12]}", kind, 1.0, title, direction, ends, pose_field)


def origin_of(added: Slider) -> Origin:
    """Return what an added slider was made from."""
    return cast(Origin, added.name.split()[0])


def replaces(new: Slider, old: Slider) -> bool:
    """Tell whether one added slider is a later version of another, as when a rig is read again."""
    return new.title == old.title and origin_of(new) == origin_of(old) == "rig"


def extended(bank: SliderBank, added: Sequence[Slider], after: int = 0) -> SliderBank:
    """Return a bank with more sliders, which stand at zero for every latent.

    They lead those of their kind, except for the bank's first `after`.
    """
    sliders = sorted((*bank.sliders[:after], *added, *bank.sliders[after:]), key=lambda each: KINDS.index(each.kind))
    return replace(bank, sliders=tuple(sliders), added=bank.added | {slider.name for slider in added})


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
    return SliderBank(tuple(sliders), readout, generator.mean_latent())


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

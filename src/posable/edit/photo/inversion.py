"""Fitting a generator to a photo: ReStyle's passes, then the latent by descent, then a private copy's weights."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.analysis.cost import is_large
from posable.core.generator import KINDS, Generator
from posable.core.model import Model
from posable.core.pictures import to_tensor
from posable.edit.photo.crop import framer_for
from posable.edit.photo.seeing import resnet_for
from posable.edit.photo.source import Frame, Photo, cut, fitted_size
from posable.perception.resnet import feature_distance

StageName = Literal["encoder", "latent", "tuning"]

_COMPARED_SIDE = 256  # larger pictures are compared at this size
_LATENT_STEPS, _STEPS_WITHOUT_ENCODER, _LATENT_RATE, _PRIOR_WEIGHT = 30, 60, 0.15, 0.1
_TUNING_STEPS, _TUNING_RATE, _LARGE_TUNING_RATE = 150, 0.1, 0.01
_POOR_MISMATCH = 0.21  # on the bundled model, most cats score under 0.17 and human faces from 0.23


@dataclass(frozen=True, eq=False)
class Inversion:
    photo: Photo
    frame: Frame
    generator: Generator  # the model's, or a tuned copy
    latent: Tensor
    stage: StageName  # the last that was finished
    mismatch: float  # before any tuning, which can draw anything

    @property
    def is_poor(self) -> bool:
        """Whether the model does not recognise what is in the frame, so that edits will make little sense."""
        return self.mismatch > _POOR_MISMATCH


class Progress(NamedTuple):
    stage: StageName  # the one in hand
    share: float  # of it that is done
    finished: Inversion | None = None


def invert(model: Model, photo: Photo, frame: Frame | None = None, *, tune: bool = False) -> Iterator[Progress]:
    """One item for each small piece of work; the last of a stage holds its result."""
    generator = model.generator
    frame = frame or framer_for(generator).find(photo)
    target = _Target(generator, framed(generator, photo, frame, fitted_size(model.size, _COMPARED_SIDE)))
    latent = encode(model, photo, frame)
    yield Progress("encoder", 1, Inversion(photo, frame, generator, latent, "encoder", 0.0))

    offsets = _Offsets(generator)

    def latent_loss() -> Tensor:
        return target.likeness_loss(generator.synthesize(latent + offsets.change())) + _PRIOR_WEIGHT * offsets.size()

    steps = _LATENT_STEPS if model.encoder else _STEPS_WITHOUT_ENCODER
    yield from _descend("latent", latent_loss, offsets.weights, _LATENT_RATE, steps)
    latent = latent + offsets.change().detach()
    fit = Inversion(photo, frame, generator, latent, "latent", target.mismatch(generator.synthesize(latent)))
    yield Progress("latent", 1, fit)

    if tune:
        tuned = with_weights(generator, {})
        weights: list[Tensor] = [weight.requires_grad_() for weight in tunable(tuned).values()]
        rate = _LARGE_TUNING_RATE if is_large(generator) else _TUNING_RATE
        yield from _descend(
            "tuning", lambda: target.detail_loss(tuned.synthesize(latent.clone())), weights, rate, _TUNING_STEPS
        )
        tuned = with_weights(generator, tunable(tuned))
        yield Progress("tuning", 1, replace(fit, generator=tuned, stage="tuning"))


@torch.inference_mode(False)
@torch.no_grad()
def with_weights(generator: Generator, weights: Mapping[str, Tensor]) -> Generator:
    """A copy. The weights are rounded to float16, as a session stores them."""
    copied = copy.deepcopy(generator)
    for name, weight in weights.items():
        copied.get_parameter(name).copy_(weight.half())
    return copied


def tunable(generator: Generator) -> dict[str, torch.nn.Parameter]:
    """The convolutions. The mapping is left alone, so latents and sliders keep their meaning."""
    return {name: weight for name, weight in generator.named_parameters() if weight.ndim == 4}


def framed(generator: Generator, photo: Photo, frame: Frame, size: tuple[int, int]) -> Tensor:
    """[1, channels, height, width]: what the generator should draw."""
    pictures = to_tensor(cut(photo.pixels, frame, size)[None], generator.device)
    return pictures.mean(1, keepdim=True) if generator.channels == 1 else pictures


@torch.no_grad()
def encode(model: Model, photo: Photo, frame: Frame) -> Tensor:
    """Without an encoder, the average latent."""
    generator, encoder, resnet = model.generator, model.encoder, resnet_for(model.generator)
    latent = generator.mean_latent()
    if encoder is not None:
        wanted = resnet.view(framed(generator, photo, frame, (encoder.size, encoder.size)), encoder.size)
        for _ in range(encoder.passes):
            latent = latent + encoder(wanted, resnet.view(generator.synthesize(latent), encoder.size))
    return latent


class _Target:
    @torch.inference_mode(False)
    def __init__(self, generator: Generator, picture: Tensor) -> None:
        self._resnet, self._picture = resnet_for(generator), picture.clone()
        self._features = self._resnet(self._picture)

    def likeness_loss(self, drawn: Tensor) -> Tensor:
        """Deep features put the parts in their places, which pixels alone do not."""
        drawn = self._sized(drawn)
        return 3 * F.l1_loss(drawn, self._picture) + feature_distance(self._resnet(drawn), self._features, (4, 2, 1))

    def detail_loss(self, drawn: Tensor) -> Tensor:
        drawn = self._sized(drawn)
        perceived = feature_distance(self._resnet(drawn, depth=1), self._features[:1], (2,))
        return 3 * F.l1_loss(drawn, self._picture) + perceived + 3 * _structure_loss(drawn, self._picture)

    def mismatch(self, drawn: Tensor) -> float:
        """One minus the correlation of the two pictures' deepest features, in the middle, where the subject is."""
        ours, theirs = (layers[-1].float().sqrt() for layers in (self._resnet(self._sized(drawn)), self._features))
        ours, theirs = (x - x.mean((2, 3), keepdim=True) for x in (ours, theirs))
        rows, columns = (slice(side // 4, side - side // 4) for side in ours.shape[2:])
        return 1 - float(
            F.cosine_similarity(ours[..., rows, columns].flatten(1), theirs[..., rows, columns].flatten(1))
        )

    def _sized(self, drawn: Tensor) -> Tensor:
        shape = self._picture.shape[2:]
        return drawn if drawn.shape[2:] == shape else F.adaptive_avg_pool2d(drawn, [*shape])  # type: ignore[arg-type]


def _structure_loss(drawn: Tensor, wanted: Tensor) -> Tensor:
    """SSIM's contrast and structure term. It counts faint fur as much as a strong edge."""
    ours, theirs, product, squares = (
        F.avg_pool2d(x, 4, stride=2) for x in (drawn, wanted, drawn * wanted, drawn.square() + wanted.square())
    )
    return 1 - ((2 * (product - ours * theirs) + 2e-3) / (squares - ours.square() - theirs.square() + 2e-3)).mean()


class _Offsets:
    """A change of the latent in standard deviations: one that all slots of a kind share, and one for each slot."""

    @torch.inference_mode(False)
    def __init__(self, generator: Generator) -> None:
        self._kinds = [slot.kind for slot in generator.slots]
        self._axes = [generator.latent_stats(kind).axes.clone() for kind in KINDS]
        self.weights = [
            axes.new_zeros(1 + self._kinds.count(kind), len(axes), requires_grad=True)
            for kind, axes in zip(KINDS, self._axes, strict=True)
        ]

    def change(self) -> Tensor:
        parts = zip(KINDS, self.weights, self._axes, strict=True)
        rows = {kind: iter((amounts[:1] / 2 + amounts[1:]) @ axes) for kind, amounts, axes in parts}
        return torch.cat([next(rows[kind]) for kind in self._kinds])[None]

    def size(self) -> Tensor:
        return torch.stack([amounts.square().mean() for amounts in self.weights]).sum()


def _descend(
    stage: StageName, loss: Callable[[], Tensor], weights: list[Tensor], rate: float, steps: int
) -> Iterator[Progress]:
    optimizer = torch.optim.Adam(weights, betas=(0.8, 0.95), fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = rate * min(1, (step + 1) / (steps / 12), 3 * (1 - step / steps))
        with torch.inference_mode(False), torch.enable_grad():  # callers may well have switched gradients off
            loss().backward()
            optimizer.step()
            optimizer.zero_grad()
        yield Progress(stage, (step + 1) / (steps + 1))

"""Inverting a photo in three stages: ReStyle's encoder, gradient descent on the latent, and optional tuning."""

from collections.abc import Callable, Iterator
from collections.abc import Generator as Steps
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.adam import Adam
from posable.core.generator import KINDS, Generator
from posable.core.grid import adaptive_pool
from posable.core.ids import new_id
from posable.core.model import Model
from posable.core.offloading import Offloadable
from posable.core.pictures import without_alpha
from posable.core.sizes import fitted_size
from posable.perception.reconstruction import reconstruction_loss
from posable.photo.features import resnet_for, to_picture
from posable.photo.finding import POOR_MISMATCH, find_subjects, mismatch
from posable.photo.sketched_fit import SketchedDrawing
from posable.photo.source import Photo
from posable.photo.tuning import finished_tuning, with_weights
from posable.pose.cost import is_large
from posable.pose.space import measure_pose_space
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame, cut, mostly_inside

StageName = Literal["encoder", "latent", "tuning"]

_COMPARED_SIDE = 256  # larger pictures are compared at this size
_LATENT_STEPS = 30
_STEPS_WITHOUT_ENCODER = 60
_LATENT_LR = 0.15
_PRIOR_WEIGHTS = (0.1, 0.1)  # of geometry and of appearance
# A large StyleGAN is held near its own latents, which it poses well. Paste-back supplies what the fit then lacks.
_SKETCHED_SIDE = 160
_SKETCHED_STEPS = 48
_SKETCHED_LR = 0.06
_SKETCHED_PRIOR_WEIGHTS = (1.5, 0.2)


class _Tuning(NamedTuple):
    steps: int
    lr: float
    feature_weights: tuple[float, ...]  # of the ResNet's first layers
    structure_weight: float


_TUNING = _Tuning(200, 0.1, (15, 5), 6)
_LARGE_TUNING = _Tuning(150, 0.01, (2,), 3)


@dataclass(frozen=True, eq=False)
class Inversion:
    """A frame of a photo, and the latent whose picture is most like it."""

    photo: Photo
    frame: Frame
    untuned: Generator  # the model's own
    latent: Tensor
    stage: StageName  # the last that was finished
    mismatch: float  # how unlike the model's own pictures the frame is
    tuned: Offloadable[Generator] | None = None
    subject: Field | None = None  # as it was found; a session from before version 3 has none
    id: str = field(default_factory=new_id, init=False)

    @property
    def generator(self) -> Generator:
        """The generator that draws this photo: the tuned copy, if there is one."""
        return self.tuned.value if self.tuned else self.untuned

    @property
    def is_poor(self) -> bool:
        """Whether the model does not recognise what is in the frame, so that edits will make little sense."""
        return self.mismatch > POOR_MISMATCH


class Progress(NamedTuple):
    """How far an inversion has come."""

    stage: StageName
    fraction: float  # of that stage
    finished: Inversion | None = None


def invert(model: Model, photo: Photo, frame: Frame | None = None, *, tune: bool = False) -> Iterator[Progress]:
    """Invert a photo, yielding after each small piece of work. The last item of each stage holds its result."""
    generator = model.generator
    is_sketched = is_large(generator)
    if is_sketched:
        yield from (Progress("encoder", done) for done in measure_pose_space(generator))
    may_move = frame is None
    frame = frame or find_subjects(generator, photo, guess=True)[0].crop.frame
    target = _Target(generator, framed(generator, photo, frame, fitted_size(model.size, _COMPARED_SIDE)))
    latent = encode(model, photo, frame)
    yield Progress(
        "encoder", 1, Inversion(photo, frame, generator, latent, "encoder", mismatch(generator, photo, Crop(frame)))
    )

    if is_sketched:
        latent, frame = yield from _fit_on_sketches(generator, photo, frame, latent, may_move=may_move)
        target = _Target(generator, framed(generator, photo, frame, fitted_size(model.size, _COMPARED_SIDE)))
    else:
        latent = yield from _fit(generator, target, latent, _LATENT_STEPS if model.encoder else _STEPS_WITHOUT_ENCODER)
    inversion = Inversion(photo, frame, generator, latent, "latent", mismatch(generator, photo, Crop(frame)))
    yield Progress("latent", 1, inversion)

    if tune:
        tuned = yield from _tune(generator, target, latent)
        yield Progress("tuning", 1, replace(inversion, tuned=finished_tuning(generator, tuned), stage="tuning"))


def _fit(generator: Generator, target: "_Target", start: Tensor, steps: int) -> Steps[Progress, None, Tensor]:
    """Optimise the latent from `start`, and return it."""
    offsets = Offsets(generator)

    def loss() -> Tensor:
        return target.likeness_loss(generator.synthesize(start + offsets.change())) + offsets.cost(_PRIOR_WEIGHTS)

    yield from descend("latent", loss, offsets.weights, _LATENT_LR, steps)
    return start + offsets.change().detach()


def _tune(generator: Generator, target: "_Target", latent: Tensor) -> Steps[Progress, None, Generator]:
    """Optimise the weights of a copy of the generator, and return it.

    A small model's first stage is left alone if it is coarse. Tuning it is slow, and brings the picture no nearer.
    """
    tuned = with_weights(generator, {})
    weights: list[Tensor] = [weight.requires_grad_() for weight in tuned.tunable_weights().values()]
    skips_first = not is_large(generator) and 16 * generator.stages[0].size <= generator.resolution
    with torch.inference_mode(False), torch.no_grad():
        latent = latent.clone()
        done = [next(generator.run(latent))] if skips_first else []
    tuning = _LARGE_TUNING if is_large(generator) else _TUNING

    def loss() -> Tensor:
        return target.detail_loss(tuned.synthesize(latent, done), tuning)

    yield from descend("tuning", loss, weights, tuning.lr, tuning.steps)
    return tuned


def _fit_on_sketches(
    generator: Generator, photo: Photo, frame: Frame, start: Tensor, *, may_move: bool
) -> Steps[Progress, None, tuple[Tensor, Frame]]:
    """Optimise the latent of a large generator, and the frame too if it may move, and return both."""
    wanted = framed(generator, photo, frame, fitted_size((generator.shape[1], generator.shape[0]), _SKETCHED_SIDE))
    drawing = SketchedDrawing(generator, wanted)
    target = _Target(generator, wanted)
    offsets = Offsets(generator)

    def loss() -> Tensor:
        return target.likeness_loss(drawing(start + offsets.change())) + offsets.cost(_SKETCHED_PRIOR_WEIGHTS)

    unknowns = [*offsets.weights, drawing.alignment] if may_move else offsets.weights
    yield from descend("latent", loss, unknowns, _SKETCHED_LR, _SKETCHED_STEPS)
    aligned = mostly_inside(drawing.aligned(frame), np.array(photo.size)) if may_move else frame
    return start + offsets.change().detach(), aligned


def framed(generator: Generator, photo: Photo, frame: Frame, size: tuple[int, int]) -> Tensor:
    """Return what the generator should draw: the frame's content, as a picture [1, channels, height, width]."""
    return to_picture(cut(photo.pixels, frame, size), generator.channels, generator.device)


@torch.no_grad()
def encode(model: Model, photo: Photo, frame: Frame) -> Tensor:
    """Return the encoder's latent for a frame, after all of ReStyle's passes. Without an encoder it is the mean."""
    generator = model.generator
    latent = generator.mean_latent()
    if (encoder := model.encoder) is not None:
        resnet = resnet_for(generator)
        wanted = resnet.view(framed(generator, photo, frame, (encoder.size, encoder.size)), encoder.size)
        for _ in range(encoder.passes):
            latent = latent + encoder(wanted, resnet.view(without_alpha(generator.synthesize(latent)), encoder.size))
    return latent


class _Target:
    """The picture to be matched, and the losses that compare a drawn picture with it."""

    @torch.inference_mode(False)
    def __init__(self, generator: Generator, picture: Tensor) -> None:
        self._resnet = resnet_for(generator)
        self._picture = picture.clone()
        self._features = self._resnet(self._picture)

    def likeness_loss(self, drawn: Tensor) -> Tensor:
        """Compare pixels and three layers of features. The deep ones put the subject's parts in their places."""
        drawn = self._sized(drawn)
        return reconstruction_loss((drawn, self._resnet(drawn)), (self._picture, self._features))

    def detail_loss(self, drawn: Tensor, tuning: _Tuning) -> Tensor:
        """Compare pixels, shallow features and local structure, for tuning."""
        drawn = self._sized(drawn)
        seen = drawn, self._resnet(drawn, depth=len(tuning.feature_weights))
        loss = reconstruction_loss(seen, (self._picture, self._features), feature_weights=tuning.feature_weights)
        return loss + tuning.structure_weight * _structure_loss(drawn, self._picture)

    def _sized(self, drawn: Tensor) -> Tensor:
        drawn = without_alpha(drawn)
        shape = self._picture.shape[2:]
        return drawn if drawn.shape[2:] == shape else adaptive_pool(drawn, shape)


def _structure_loss(drawn: Tensor, wanted: Tensor) -> Tensor:
    """Return one minus SSIM's contrast and structure term, which counts faint fur as much as a strong edge."""
    drawn = drawn.contiguous()  # a CPU is slow at three channels that are laid out last
    wanted = wanted.contiguous()
    ours, theirs, product, squares = (
        F.avg_pool2d(x, 4, stride=2) for x in (drawn, wanted, drawn * wanted, drawn.square() + wanted.square())
    )
    return 1 - ((2 * (product - ours * theirs) + 2e-3) / (squares - ours.square() - theirs.square() + 2e-3)).mean()


class Offsets:
    """The unknowns of the descent, in standard deviations: an offset for each kind of slot, and one for each slot."""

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

    def cost(self, per_kind: tuple[float, float]) -> Tensor:
        """Return the weighted sum of each kind's mean squared offset."""
        parts = zip(per_kind, self.weights, strict=True)
        return torch.stack([weight * amounts.square().mean() for weight, amounts in parts]).sum()


def descend(
    stage: StageName, loss: Callable[[], Tensor], weights: list[Tensor], lr: float, steps: int
) -> Iterator[Progress]:
    """Minimise a loss with Adam, under a learning rate that warms up and then decays to zero."""
    with torch.inference_mode(False):
        optimizer = Adam(weights, betas=(0.8, 0.95))
    for step in range(steps):
        schedule = min(1, (step + 1) / (steps / 12), 3 * (1 - step / steps))
        with torch.inference_mode(False), torch.enable_grad():  # callers may well have switched gradients off
            optimizer.step(loss(), lr * schedule)
        yield Progress(stage, (step + 1) / (steps + 1))

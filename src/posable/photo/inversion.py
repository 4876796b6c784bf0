"""Inverting a photo in three stages: ReStyle's encoder, gradient descent on the latent, and optional tuning."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.core.ids import new_id
from posable.core.model import Model
from posable.core.offloading import Offloadable
from posable.core.pictures import without_alpha
from posable.core.sizes import fitted_size
from posable.photo.descent import Offsets, descend
from posable.photo.features import resnet_for, to_picture
from posable.photo.finding import POOR_MISMATCH, find_subjects, mismatch
from posable.photo.likeness import Likeness
from posable.photo.quick_drawing import QuickDrawing
from posable.photo.source import Photo
from posable.photo.tuning import finished_tuning, tune_to, with_weights
from posable.pose.cost import is_large
from posable.pose.space import measure_pose_space
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame, mostly_inside

StageName = Literal["encoder", "latent", "tuning"]
Activity = Literal["download"] | StageName

MAX_SUBJECTS = 64  # of one photo

_STEPS = 30  # after an encoder
_STEPS_WITHOUT_ENCODER = 54
_TRAVEL = 4.3  # the learning rate times the steps, which is about as many standard deviations as a fit can go
_MOST_LR = 0.15
_TUNED_SIDE = 256  # larger pictures are compared at this size
_PRIOR_WEIGHTS = (0.003, 0.002)  # of geometry and of appearance. A model poses well only near its own latents.
_MISPLACED = 0.33  # of `Likeness.misplacement`: beyond it, the fit's parts do not lie on the photo's


@dataclass(frozen=True, eq=False)
class Inversion:
    """A crop of a photo, and the latent whose picture is most like it."""

    photo: Photo
    crop: Crop
    untuned: Generator  # the model's own
    latent: Tensor
    stage: StageName  # the last that was finished
    mismatch: float  # how unlike the model's own pictures the crop is, or how badly the fit lies on it
    tuned: Offloadable[Generator] | None = None
    subject: Field | None = None  # as it was found; a session from before version 3 has none
    head: Field | None = None  # the part of it that the model poses, if that is known
    found: tuple[Crop, ...] = ()  # every subject of the photo, from the most prominent
    id: str = field(default_factory=new_id, init=False)

    @property
    def generator(self) -> Generator:
        """The generator that draws this photo: the tuned copy, if there is one."""
        return self.tuned.value if self.tuned else self.untuned

    @property
    def is_poor(self) -> bool:
        """Whether the model does not recognise what is in the crop, so that edits will make little sense."""
        return self.mismatch > POOR_MISMATCH


class Progress(NamedTuple):
    """How far an inversion has come."""

    stage: Activity
    fraction: float  # of that stage
    finished: Inversion | None = None


def invert(
    model: Model, photo: Photo, crop: Crop | None = None, *, may_move: bool | None = None, tune: bool = False
) -> Iterator[Progress]:
    """Invert a photo, yielding after each small piece of work. The last item of each stage holds its result.

    Without a crop, that of the photo's main subject is taken. Unless `may_move` says otherwise, only such a crop is
    aligned with the fit.
    """
    generator = model.generator
    if is_large(generator):  # a small one is measured in a moment, when that is needed
        yield from (Progress("encoder", done) for done in measure_pose_space(generator))
    may_move = crop is None if may_move is None else may_move
    crop = crop or find_subjects(generator, photo, guess=True)[0].crop
    start = encode(model, photo, crop)
    inversion = Inversion(photo, crop, generator, start, "encoder", mismatch(generator, photo, crop))
    yield Progress("encoder", 1, inversion)

    likeness = Likeness(generator, photo, crop)
    offsets = Offsets(generator)
    draw = QuickDrawing(generator) if is_large(generator) else generator.synthesize

    def loss() -> Tensor:
        prior = sum(weight * each.sum() for weight, each in zip(_PRIOR_WEIGHTS, offsets.squares(), strict=True))
        return likeness(draw(start + offsets.change())) + prior

    unknowns = [*offsets.weights, likeness.alignment] if may_move else offsets.weights
    steps = _STEPS if model.encoder else _STEPS_WITHOUT_ENCODER
    yield from (Progress("latent", done) for done in descend(loss, unknowns, min(_TRAVEL / steps, _MOST_LR), steps))
    latent = start + offsets.change().detach()
    crop = _on_photo(likeness.aligned_crop(), photo) if may_move else crop
    misplaced = POOR_MISMATCH * likeness.misplacement(generator.synthesize(latent)) / _MISPLACED
    inversion = Inversion(photo, crop, generator, latent, "latent", max(inversion.mismatch, misplaced))
    yield Progress("latent", 1, inversion)

    if tune:
        tuned = with_weights(generator, {})
        wanted = framed(generator, photo, crop, fitted_size(model.size, _TUNED_SIDE))
        yield from (Progress("tuning", done) for done in tune_to(tuned, wanted, latent))
        yield Progress("tuning", 1, replace(inversion, tuned=finished_tuning(generator, tuned), stage="tuning"))


def _on_photo(crop: Crop, photo: Photo) -> Crop:
    """Return a crop that is not too small, and whose centre is on the photo, as a user's must be."""
    size = np.array(photo.size)
    frame = Frame.around(crop.frame.centre, crop.frame.extent * min(1, *(2 * size / crop.frame.extent)))
    return crop._replace(frame=mostly_inside(frame, size, overhang=0.49))


def framed(generator: Generator, photo: Photo, crop: Crop, size: tuple[int, int]) -> Tensor:
    """Return what the generator should draw: the crop's content, as a picture [1, channels, height, width]."""
    return to_picture(crop.cut(photo.pixels, size), generator.channels, generator.device)


@torch.no_grad()
def encode(model: Model, photo: Photo, crop: Crop) -> Tensor:
    """Return the encoder's latent for a crop, after all of ReStyle's passes. Without an encoder it is the mean."""
    generator = model.generator
    latent = generator.mean_latent()
    if (encoder := model.encoder) is not None:
        resnet = resnet_for(generator)
        wanted = resnet.view(framed(generator, photo, crop, (encoder.size, encoder.size)), encoder.size)
        for _ in range(encoder.passes):
            latent = latent + encoder(wanted, resnet.view(without_alpha(generator.synthesize(latent)), encoder.size))
    return latent

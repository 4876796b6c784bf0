"""A private copy of a generator whose convolutions were tuned to one photo, as in pivotal tuning."""

import copy
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.grid import adaptive_pool
from posable.core.offloading import Offloadable
from posable.core.pictures import without_alpha
from posable.perception.reconstruction import reconstruction_loss
from posable.photo.descent import descend
from posable.photo.features import resnet_for
from posable.pose.cost import is_large


class _Tuning(NamedTuple):
    steps: int
    lr: float
    feature_weights: tuple[float, ...]  # of the ResNet's first layers
    structure_weight: float


_TUNING = _Tuning(200, 0.1, (15, 5), 6)
_LARGE_TUNING = _Tuning(150, 0.01, (2,), 3)


@torch.inference_mode(False)
@torch.no_grad()
def with_weights(generator: Generator, weights: Mapping[str, Tensor]) -> Generator:
    """Return a copy of a generator with these tunable weights, rounded to float16 as a session stores them."""
    copied = copy.deepcopy(generator)
    tunable = copied.tunable_weights()
    for name, weight in weights.items():
        tunable[name].copy_(weight.half())
    return copied


def tune_to(generator: Generator, wanted: Tensor, latent: Tensor) -> Iterator[float]:
    """Change a generator's weights so that a latent draws a picture, and yield the fraction done.

    A small model's first stage is left alone if it is coarse. Tuning it is slow, and brings the picture no nearer.
    """
    weights: list[Tensor] = [weight.requires_grad_() for weight in generator.tunable_weights().values()]
    skips_first = not is_large(generator) and 16 * generator.stages[0].size <= generator.resolution
    tuning = _LARGE_TUNING if is_large(generator) else _TUNING
    with torch.inference_mode(False), torch.no_grad():
        resnet = resnet_for(generator)
        latent, wanted = latent.clone(), wanted.clone()
        done = [next(generator.run(latent))] if skips_first else []
        target = wanted, resnet(wanted)

    def loss() -> Tensor:
        drawn = adaptive_pool(without_alpha(generator.synthesize(latent, done)), wanted.shape[2:])
        seen = drawn, resnet(drawn, depth=len(tuning.feature_weights))
        likeness = reconstruction_loss(seen, target, feature_weights=tuning.feature_weights)
        return likeness + tuning.structure_weight * _structure_loss(drawn, wanted)

    return descend(loss, weights, tuning.lr, tuning.steps)


def finished_tuning(generator: Generator, tuned: Generator) -> Offloadable[Generator]:
    """Freeze a tuned copy of a generator, in a form that can rest on disk."""
    return Offloadable(with_weights(generator, tuned.tunable_weights()), _encode, partial(_decode, generator))


def stored_tuning(generator: Generator, content: bytes) -> Offloadable[Generator]:
    """Check a session's file of tuned weights. The tuned copy is built only when it is needed."""
    weights = safetensors.torch.load(content)
    stored, expected = ({name: each[name].shape for name in each} for each in (weights, generator.tunable_weights()))
    if stored != expected or not all(weight.isfinite().all() for weight in weights.values()):
        raise ValueError("its tuned weights do not fit")
    return Offloadable[Generator](content, _encode, partial(_decode, generator))


def _encode(tuned: Generator) -> bytes:
    weights = tuned.tunable_weights().items()
    return safetensors.torch.save({name: weight.detach().half().cpu().contiguous() for name, weight in weights})


def _decode(generator: Generator, content: bytes) -> Generator:
    return with_weights(generator, safetensors.torch.load(content))


def _structure_loss(drawn: Tensor, wanted: Tensor) -> Tensor:
    """Return one minus SSIM's contrast and structure term, which counts faint fur as much as a strong edge."""
    drawn = drawn.contiguous()  # a CPU is slow at three channels that are laid out last
    wanted = wanted.contiguous()
    ours, theirs, product, squares = (
        F.avg_pool2d(x, 4, stride=2) for x in (drawn, wanted, drawn * wanted, drawn.square() + wanted.square())
    )
    return 1 - ((2 * (product - ours * theirs) + 2e-3) / (squares - ours.square() - theirs.square() + 2e-3)).mean()

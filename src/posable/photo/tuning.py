"""A private copy of a generator whose convolutions were tuned to one photo, as in pivotal tuning."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.grid import adaptive_pool
from posable.core.offloading import Offloadable
from posable.core.pictures import without_alpha
from posable.core.soap import SOAP, WeightGroup
from posable.perception.reconstruction import reconstruction_loss
from posable.photo.descent import lr_schedule
from posable.photo.features import resnet_for
from posable.pose.cost import is_large

_STEPS = 80
_LARGE_STEPS = 40
_COARSE = 1 / 32  # of the picture's side
_STEP_CHANGE = 12.0  # times the picture's error: what a step would change, if every weight in it pulled the same way
_MOST_ERROR = 0.2  # a root mean square; the steps for a larger one would diverge
_MOST_LR = 0.15  # of a weight's root mean square, as is the next
_PROBE = 0.002
_BETAS = (0.8, 0.95)
_FEATURE_WEIGHT = 20.0  # of the ResNet's first layer. Deeper ones make the picture no closer.
_STRUCTURE_WEIGHT = 6.0


@torch.inference_mode(False)
@torch.no_grad()
def with_weights(generator: Generator, weights: Mapping[str, Tensor]) -> Generator:
    """Return a copy of a generator with these tunable weights, rounded to float16 as a session stores them."""
    copied = copy.deepcopy(generator)
    tunable = copied.tunable_weights()
    for name, weight in weights.items():
        tunable[name].copy_(weight.half())
    return copied


def check_tunable(generator: Generator) -> None:
    """Raise PosableError if a generator has nothing to tune."""
    if not generator.tunable_parameters():
        raise PosableError("This module has no parameters, so it cannot be tuned. Leave out tune=True.")


def tune_to(generator: Generator, wanted: Tensor, latent: Tensor) -> Iterator[float]:
    """Change a generator's weights so that a latent draws a picture, and yield the fraction done.

    The coarse stages are left alone. They hold what the model knows of posing, which one picture would overwrite.
    """
    early = (stage for stage in generator.stages if stage.reads < generator.latent_dim)
    coarse = sum(stage.size <= _COARSE * generator.resolution for stage in early)
    steps = _LARGE_STEPS if is_large(generator) else _STEPS

    def draw() -> Tensor:
        return adaptive_pool(without_alpha(generator.synthesize(latent, done)), wanted.shape[2:])

    with torch.inference_mode(False), torch.no_grad():
        resnet = resnet_for(generator)
        latent, wanted = latent.clone(), wanted.clone()
        done = [*islice(generator.run(latent), coarse)]
        target = wanted, resnet(wanted, depth=1)
        weights = _visible_weights(generator, latent, max(wanted.shape[2:]))
        lrs = _learning_rates(weights, draw, wanted)
        optimizer = SOAP([WeightGroup([weight], True) for weight in weights], _BETAS)  # Adam takes thrice the steps
    for step in range(steps):
        for group, lr in zip(optimizer.param_groups, lrs, strict=True):
            group["lr"] = lr * lr_schedule(step, steps)
        with torch.inference_mode(False), torch.enable_grad():  # callers may well have switched gradients off
            seen = (drawn := draw()), resnet(drawn, depth=1)
            loss = reconstruction_loss(seen, target, feature_weights=[_FEATURE_WEIGHT])
            (loss + _STRUCTURE_WEIGHT * _structure_loss(drawn, wanted)).backward()
            optimizer.step()
            optimizer.zero_grad()
        yield (step + 1) / (steps + 1)


def _learning_rates(weights: list[Tensor], draw: Callable[[], Tensor], wanted: Tensor) -> list[float]:
    """Return a rate for each weight, from its size and from how far a small step changes the picture.

    Both differ widely between models, and a rate that suits one destroys another. That step is kept.
    """
    sizes = [float(weight.square().mean().sqrt()) for weight in weights]
    with torch.enable_grad():
        gradients = torch.autograd.grad(F.l1_loss(before := draw(), wanted), weights, materialize_grads=True)
    for weight, gradient, size in zip(weights, gradients, sizes, strict=True):
        weight.sub_(gradient.sign(), alpha=_PROBE * size)
    sensitivity = float((draw() - before.detach()).square().mean().sqrt()) / _PROBE
    error = float((wanted - before.detach()).square().mean().sqrt())
    lr = _STEP_CHANGE * min(error, _MOST_ERROR) / max(sensitivity, 1e-6)
    return [size * min(lr, _MOST_LR) for size in sizes]


def _visible_weights(generator: Generator, latent: Tensor, size: int) -> list[Tensor]:
    """Unfreeze and return the weights whose work shows at this size. Later layers could grow patterns unseen."""
    weights: list[Tensor] = [weight.requires_grad_() for weight in generator.tunable_weights().values()]
    if size < generator.resolution and generator.stages[0].size <= size // 2:
        with torch.enable_grad():
            gradients = torch.autograd.grad(generator.features(latent, size // 2).sum(), weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(gradient is not None)
    return [weight for weight in weights if weight.requires_grad]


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

"""Pictures of any latents, for work that needs thousands of them and cares about their shapes, not their colours."""

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.core.pictures import without_alpha
from posable.pose.cache import once_per_generator
from posable.pose.cost import is_large, sketch_size
from posable.pose.sketch import Sketcher

_SKETCHED_PICTURES = 8
_TRUNCATION = 0.7
_LEAST_WIDTH = 64


def quick_pictures(generator: Generator, latents: Tensor) -> Tensor:
    """Draw latents small, with no transparency. A large generator's are only sketched, in its average colours."""
    if not is_large(generator):
        return without_alpha(generator.synthesize_at(latents, min(_LEAST_WIDTH, generator.shape[1])))
    sketcher = _general_sketcher(generator)
    return torch.cat([sketcher(generator.features(latent, sketch_size(generator))) for latent in latents.split(1)])


@once_per_generator
def _general_sketcher(generator: Generator) -> Sketcher:
    size = sketch_size(generator)
    mean = generator.mean_latent()
    latents = mean.lerp(generator.sample_latents(_SKETCHED_PICTURES, torch.Generator().manual_seed(0)), _TRUNCATION)
    unread = generator.stages[generator.stage_at(size)].reads
    latents[:, unread:] = mean[:, unread:]
    features = generator.features(latents, size)
    pictures = (Sketcher.reduced(without_alpha(generator.synthesize(latent)), features) for latent in latents.split(1))
    return Sketcher(torch.cat([*pictures]), features)

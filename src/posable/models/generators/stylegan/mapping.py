"""The mapping network, from z and a class to w."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.generator import LatentStats, with_fixed_signs
from posable.models.generators.stylegan.activations import ACTIVATIONS
from posable.models.generators.stylegan.config import MappingConfig
from posable.models.layers import Dense
from posable.models.ops.weight_cache import WeightCache

MAPPING_LR_MULTIPLIER = 0.01
_SAMPLES = 8192


class Mapping(nn.Module):
    w_avg: Tensor

    def __init__(self, config: MappingConfig) -> None:
        super().__init__()
        self.config = config
        self.embed = Dense(config.classes, config.class_width) if config.classes else None
        widths = pairwise([config.z_dim + config.class_width, *config.widths])
        self._layers = [Dense(inputs, outputs, lr_multiplier=MAPPING_LR_MULTIPLIER) for inputs, outputs in widths]
        self.layers = nn.ModuleList(self._layers)
        self.register_buffer("w_avg", torch.zeros(config.w_dim))
        self._stats = WeightCache[LatentStats]()

    def forward(self, z: Tensor, label: Tensor | None) -> Tensor:
        parts = [z]
        if self.embed is not None:
            assert label is not None
            parts.append(self.embed(F.one_hot(label, self.config.classes).to(z.dtype)))
        if self.config.normalises_together:
            parts = [torch.cat(parts, dim=1)]
        x = torch.cat([_normalise_rms(part) for part in parts], dim=1)
        activate, gain = ACTIVATIONS[self.config.activation]
        for layer in self.layers:
            x = activate(gain * layer(x))
        return x

    @torch.no_grad()
    def init_near_linear(self, lengths: Tensor) -> None:
        """Initialise the first layer to scale z by `lengths` and rotate it, and the later ones to pass that on.

        Random layers scramble z, which takes long to unlearn.
        """
        first, *later = (layer.weight for layer in self._layers)
        nn.init.orthogonal_(first, len(first) ** 0.5 / MAPPING_LR_MULTIPLIER).mul_(lengths)
        for weight in later:
            nn.init.eye_(weight).mul_(0.8 * len(weight) ** 0.5 / MAPPING_LR_MULTIPLIER)

    def latent_stats(self) -> LatentStats:
        """Estimate the distribution of w by PCA on seeded z, over all classes. The longest axis comes first."""
        return self._stats.get(list(self.parameters()), self._measure_stats, self.w_avg.device)

    def has_estimated_w_avg(self) -> bool:
        """Tell whether the stored average is the mean of `latent_stats`, up to rounding.

        An average from any other sample is about a hundredth of a standard deviation away from that mean.
        """
        stats = self.latent_stats()
        return bool((self.w_avg - stats.mean).norm() < 5e-4 * stats.axes.norm())

    @torch.no_grad()
    def _measure_stats(self) -> LatentStats:
        random = torch.Generator().manual_seed(0)
        device = self.w_avg.device
        z = torch.randn(_SAMPLES, self.config.z_dim, generator=random).to(device)
        labels = torch.randint(max(1, self.config.classes), (_SAMPLES,), generator=random).to(device)
        w = torch.cat([self(*part) for part in zip(z.split(512), labels.split(512), strict=True)]).cpu().double()
        variances, axes = torch.linalg.eigh(torch.atleast_2d(w.T.cov()))
        axes = with_fixed_signs(axes.T * variances.clamp(min=0).sqrt()[:, None]).flip(0)
        return LatentStats(w.mean(0).float().to(device), axes.float().to(device))


def _normalise_rms(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-8)

"""An encoder that learns in minutes: a small head that compares two pictures through frozen features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.encoder import Encoder, View
from posable.core.generator import KINDS, Generator
from posable.core.grid import adaptive_pool
from posable.models.encoder.config import CompactConfig

_GRID = 8
_CELL_WIDTH = 12 + 64 + 128 + 256  # four pixels, and the three layers


class CompactEncoder(Encoder):
    """This encoder predicts one code for each kind of slot, in standard deviations along the generator's own axes.

    Such a latent is of the sort that the generator was trained on, which keeps it easy to edit.
    """

    config: CompactConfig
    centre: Tensor
    scale: Tensor

    def __init__(self, config: CompactConfig, generator: Generator) -> None:
        super().__init__()
        self.config = config
        self.size = config.size
        self.passes = config.passes
        self._kinds = [slot.kind for slot in generator.slots]
        row_widths = {slot.kind: slot.width for slot in generator.slots}
        self._counts = [min(config.axes, row_widths[kind]) for kind in KINDS]
        for kind, count in zip(KINDS, self._counts, strict=True):
            self.register_buffer(f"{kind}_axes", torch.zeros(count, row_widths[kind]))
        self.register_buffer("centre", torch.zeros(_CELL_WIDTH, 1, 1))
        self.register_buffer("scale", torch.ones(_CELL_WIDTH, 1, 1))
        width = config.width
        self.squeeze = nn.Conv2d(_CELL_WIDTH, width, 1)
        self.body = nn.Sequential(
            nn.Conv2d(2 * width, width, 3, padding=1),
            nn.GroupNorm(1, width),
            nn.SiLU(),
            nn.Conv2d(width, width, 3, stride=2, padding=1),
            nn.SiLU(),
            nn.Flatten(),
            nn.Linear(width * (_GRID // 2) ** 2, config.hidden_width),
            nn.SiLU(),
        )
        # Much of the answer is linear in the difference, and that part is learned first.
        self.out = nn.Linear(config.hidden_width + _CELL_WIDTH + width * (_GRID // 2) ** 2, sum(self._counts))
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    @torch.no_grad()
    def adapt_to(self, generator: Generator, samples: View) -> None:
        """Store the generator's strongest axes, and the statistics that standardise the features of its samples."""
        for kind, count in zip(KINDS, self._counts, strict=True):
            axes = generator.latent_stats(kind).axes
            strongest = axes[axes.norm(dim=1).argsort(descending=True, stable=True)[:count]]
            self.get_buffer(f"{kind}_axes")[: len(strongest)] = strongest
        deviations, centre = torch.std_mean(_cells(samples), dim=(0, 2, 3))
        self.centre.copy_(centre.view(-1, 1, 1))
        self.scale.copy_(1 / (deviations + 0.1 * deviations.mean() + 1e-6).view(-1, 1, 1))

    def forward(self, wanted: View, current: View) -> Tensor:
        goal, now = ((_cells(view) - self.centre) * self.scale for view in (wanted, current))
        seen = self.squeeze(goal)
        missing = F.conv2d(goal - now, self.squeeze.weight)
        parts = [
            self.body(torch.cat([seen, missing], dim=1)),
            (goal - now).mean((2, 3)),
            0.3 * F.avg_pool2d(missing, 2).flatten(1),
        ]
        codes = self.out(torch.cat(parts, dim=1)).split(self._counts, dim=1)
        rows = {kind: code @ self.get_buffer(f"{kind}_axes") for kind, code in zip(KINDS, codes, strict=True)}
        return torch.cat([rows[kind] for kind in self._kinds], dim=1)


def _cells(view: View) -> Tensor:
    """Pool a view's pixels and features onto one 8x8 grid."""
    pixels = F.pixel_unshuffle(adaptive_pool(view.pictures.clamp(-1, 1), 2 * _GRID), 2)
    return torch.cat([pixels, *(adaptive_pool(layer.float(), _GRID) for layer in view.features)], dim=1)

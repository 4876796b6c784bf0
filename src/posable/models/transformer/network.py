"""The latent transformer (section 3.1, figure 3), and how a drag becomes its input (section 3.3)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.transformer import Transformer
from posable.models.transformer.attention import DecoderLayer, EncoderLayer
from posable.models.transformer.config import TransformerConfig
from posable.models.transformer.ridge import CORRECTION_GAIN, Ridge


class Scales(nn.Module):
    """The scales of the inputs and outputs, which are measured on the generator. The defaults rescale nothing."""

    sigma_f: Tensor  # the usual largest motion between two training pictures, normalised by the longer side
    sigma_e: Tensor  # likewise for the logarithm of the expansion
    beta: Tensor  # alpha for a drag across the whole picture
    gamma: Tensor  # alpha times z, for a zoom by e
    feature: Tensor  # the root mean square of the features
    row: Tensor  # and of a row about its centre
    row_centre: Tensor

    def __init__(self, row_width: int) -> None:
        super().__init__()
        for name in ("sigma_f", "sigma_e", "beta", "gamma", "feature", "row"):
            self.register_buffer(name, torch.ones(()))
        self.register_buffer("row_centre", torch.zeros(row_width))


class LatentTransformer(Transformer):
    config: TransformerConfig

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.feature_size = config.feature_size
        self.is_calibrated = config.calibrated
        self.scales = Scales(config.row_width)
        self.motion_in = nn.Linear(5 if config.coordinates else 3, config.input_width)
        self.grid_in = (
            nn.Linear(4 * config.motion_grid**2, config.input_width, bias=False) if config.motion_grid else None
        )
        self.features_in = nn.Linear(config.feature_channels, config.input_width) if config.features else None
        self.merge = nn.Linear(config.input_width * (1 + config.features), config.width)
        self.encoder = nn.Sequential(*(EncoderLayer(config) for _ in range(config.encoder_depth)))
        self.rows_in = nn.Linear(config.row_width, config.width) if config.reads_rows else None
        positions = torch.empty(config.rows, config.width).normal_()
        self.positions = nn.Parameter(positions) if config.position_embeddings else None
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_depth))
        self.rows_out = nn.Linear(config.width, config.row_width)
        self.ridge = Ridge(config.modes, config.width, config.rows, config.row_width) if config.modes else None
        self.amounts_in = nn.Linear(config.modes, config.width, bias=False) if config.modes else None
        # The motion dominates the input at first, and the output starts small, which saves many steps.
        with torch.no_grad():
            self.motion_in.weight[:, :3].mul_(5)
            for layer in filter(None, (self.features_in, self.rows_in, self.rows_out)):
                layer.weight.mul_(0.1)
            self.rows_out.bias.zero_()

    def forward(self, rows: Tensor, motion: Tensor, features: Tensor, points: Tensor) -> Tensor:
        """Compute f of equation 1, [N, rows, width], from K motion vectors [N, K, 3] and their points' features."""
        inputs = [self.motion_in(torch.cat([motion, 4 * points - 2], dim=2) if self.config.coordinates else motion)]
        if self.grid_in is not None:
            inputs[0] = inputs[0] + self.grid_in(_spread(motion, points, self.config.motion_grid))
        if self.features_in is not None:
            inputs.append(self.features_in(features / self.scales.feature))
        memory = self.encoder(F.relu(self.merge(F.relu(torch.cat(inputs, dim=2)))))
        x = rows.new_zeros(*rows.shape[:2], self.config.width)
        if self.rows_in is not None:
            x = F.relu(self.rows_in((rows - self.scales.row_centre) / self.scales.row))
        if self.positions is not None:
            x = x + self.positions
        if self.ridge is None or self.amounts_in is None:
            return self._decoded(x, memory) * self.scales.row
        amounts = self.ridge.amounts(motion, points, memory)
        correction = self._decoded(x + self.amounts_in(amounts)[:, None], memory)
        return (self.ridge(amounts) + CORRECTION_GAIN * correction) * self.scales.row

    def _decoded(self, x: Tensor, memory: Tensor) -> Tensor:
        for layer in self.decoder:
            x = layer(x, memory)
        return self.rows_out(x)

    @property
    def drag_gain(self) -> float:
        return float(self.scales.beta * self.scales.sigma_f) if self.is_calibrated else 1.0

    def propose(self, rows: Tensor, features: Tensor, points: Tensor, moves: Tensor, zoom: float) -> Tensor:
        motion, alpha = self.motion_vectors(moves, zoom)
        motion = F.pad(motion, (0, 0, 0, len(points) - len(moves)))
        return alpha * self(rows[None], motion[None], features_at(features, points)[None], points[None])[0]

    def motion_vectors(self, moves: Tensor, zoom: float) -> tuple[Tensor, float]:
        """Split a drag into motion vectors [D, 3] of the length seen in training, and alpha (equations 4 and 5)."""
        wheel_x, steepest = self.config.wheel
        across = self.scales.beta * moves
        depth = -float(self.scales.gamma) * math.log(zoom)
        alpha = max(float(across.norm(dim=1).max()), abs(depth) / steepest)
        motion = F.pad(across, (0, 1), value=depth) / max(alpha, 1e-12)
        if not moves.any():
            motion[:, 0] = wheel_x
        return motion, alpha


def _spread(motion: Tensor, points: Tensor, side: int) -> Tensor:
    """Multiply each vector [..., 3], with a 1 appended, by Gaussians of its point's distance from a grid's cells.

    What a motion means depends on where it is. A small network is slow to learn that product from coordinates.
    """
    cells = torch.arange(side, device=points.device) + 0.5
    across, down = torch.exp(-(points[..., None] * side - cells).square()).unbind(-2)
    weights = side / 2 * (down[..., :, None] * across[..., None, :]).flatten(-2)
    return (F.pad(motion, (0, 1), value=1.0)[..., None] * weights[..., None, :]).flatten(-2)


def features_at(features: Tensor, points: Tensor) -> Tensor:
    """Look up the features [..., C] of a map [C, h, w] at points [..., 2] in normalised coordinates."""
    height, width = features.shape[1:]
    across, down = (points * max(height, width)).long().unbind(-1)
    return features.permute(1, 2, 0)[down.clamp(0, height - 1), across.clamp(0, width - 1)]

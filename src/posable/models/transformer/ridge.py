"""A linear answer to a drag, by ridge regression, which a transformer can start from and then only has to correct."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIDE = 32  # of the grid that holds the modes' flows
# What starts from the closed form learns this slowly, so that the noise of the gradients does not undo it.
CORRECTION_GAIN = 0.1
_CHANGE_GAIN = 0.01
_OUTLIER = 3.0  # standard deviations: optical flow fails by far more than this in plain areas
_LEAST_NOISE = 0.05  # of the variance of a cell's flow


class Ridge(nn.Module):
    """Explains motion vectors as a sum of modes, each of which is a flow and the change of the latent that makes it.

    The modes are those of the average picture. Each point's token adapts them, and the point's weight, to this one.
    """

    flows: Tensor  # [modes, 3, SIDE, SIDE]: in units of the noise
    noise: Tensor  # [3, SIDE, SIDE]: the standard deviation of the motion that the modes do not explain

    def __init__(self, modes: int, token_width: int, rows: int, row_width: int) -> None:
        super().__init__()
        self.register_buffer("flows", torch.zeros(modes, 3, SIDE, SIDE))
        self.register_buffer("noise", torch.ones(3, SIDE, SIDE))
        self.changes = nn.Parameter(torch.zeros(modes, rows, row_width))
        self.adapt = nn.Linear(token_width, 3 * (modes + 2))
        nn.init.zeros_(self.adapt.weight)
        nn.init.zeros_(self.adapt.bias)

    def amounts(self, motion: Tensor, points: Tensor, tokens: Tensor) -> Tensor:
        """Return the posterior mean [N, modes] of the modes, given motion vectors [N, K, 3]. A z of 0 says nothing."""
        modes = len(self.flows)
        corrections, gains, trusts = self.adapt(tokens).unflatten(2, (3, -1)).split([modes, 1, 1], dim=3)
        is_given = F.pad(motion[..., 2:] != 0, (2, 0), value=True)[..., None]
        weights = 2 * trusts.sigmoid() * is_given
        usual = _read(self.flows, points).mT
        slopes = (weights * (2 * gains.sigmoid() * usual + CORRECTION_GAIN * corrections)).flatten(1, 2)
        seen = (weights * (motion / _read(self.noise, points))[..., None]).flatten(1, 2)
        normal = slopes.mT @ slopes + torch.eye(modes, device=motion.device)
        return torch.linalg.solve_ex(normal, slopes.mT @ seen).result[..., 0]

    def forward(self, amounts: Tensor) -> Tensor:
        """Return the changes [N, rows, row_width] that make these amounts of the modes."""
        return torch.tensordot(_CHANGE_GAIN * amounts, self.changes, 1)

    @torch.no_grad()
    def fit(self, motion: Tensor, changes: Tensor) -> None:
        """Set the modes from the motion [N, SIDE * SIDE, 3] that changes [N, rows, row_width] cause on the grid.

        They are its principal components, after each cell is standardised, as the quiet cells are the reliable ones.
        """
        motion, changes = motion.cpu().mT, changes.cpu()
        deviations = motion.square().mean(0).sqrt()
        deviations += 0.05 * deviations.mean() + 1e-6
        standard = (motion / deviations).clamp(-_OUTLIER, _OUTLIER)
        modes = len(self.flows)
        amounts = math.sqrt(len(motion)) * torch.linalg.svd(standard[:, :2].flatten(1), full_matrices=False).U
        amounts = F.pad(amounts, (0, modes - amounts.shape[1]))
        # Few pairs explain each other by chance, so their modes are shrunk.
        flows, made = (torch.tensordot(amounts.T, each, 1) / (len(motion) + modes) for each in (standard, changes))
        noise = ((motion / deviations - torch.tensordot(amounts, flows, 1)).square().mean(0) + _LEAST_NOISE).sqrt()
        self.flows.copy_((flows / noise).view_as(self.flows))
        self.noise.copy_((noise * deviations).reshape(self.noise.shape))
        self.changes.copy_(made / _CHANGE_GAIN)


def _read(maps: Tensor, points: Tensor) -> Tensor:
    """Interpolate maps [..., SIDE, SIDE] of the unit square at points [N, K, 2], as [N, K, ...]."""
    values = F.grid_sample(maps.view(1, -1, SIDE, SIDE), 2 * points[None] - 1, "bilinear", "border", False)
    return values[0].permute(1, 2, 0).unflatten(2, maps.shape[:-2])

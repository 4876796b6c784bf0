"""The linear mapping network with a learned covariance (section 3.2, figure 4)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from posable.core.generator import LatentStats
from posable.models.layers import Dense


class LinearMapping(nn.Module):
    """w = layers(U diag(d) z), with no activation anywhere, so that w stays Gaussian."""

    centre: Tensor | None

    def __init__(self, widths: Sequence[int], rate: float, *, stored_centre: bool = False) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(widths[-1]) if stored_centre else None)
        self.vectors = nn.Parameter(torch.empty(widths[0], widths[0]).normal_())  # V
        self.lengths = nn.Parameter(torch.empty(widths[0]).normal_())  # d
        self.layers = nn.Sequential(*(Dense(inputs, outputs, rate=rate) for inputs, outputs in pairwise(widths)))

    def basis(self) -> Tensor:
        """U, the Gram-Schmidt basis of V. QR gives it up to signs, which would otherwise flip during training."""
        # Apple's MPS has no QR.
        q, r = torch.linalg.qr(self.vectors.cpu() if self.vectors.is_mps else self.vectors)
        return torch.where(r.diagonal() < 0, -q, q).to(self.vectors.device)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers((z * self.lengths.abs()) @ self.basis().T)

    @torch.no_grad()
    def mix_codes(self, mixing: Tensor) -> None:
        """From now on, z gives what z @ mixing gave. Axes of no length stay idle."""
        weight = self.get_parameter("layers.0.weight")
        scaled = (self.lengths.abs()[:, None] * self.basis().T).cpu().double()
        weight.copy_(weight @ (torch.linalg.pinv(scaled, rtol=1e-4) @ mixing.double() @ scaled).T.to(weight))

    def mean(self) -> Tensor:
        return self.layers(self.lengths.new_zeros(1, len(self.lengths)))[0] if self.centre is None else self.centre

    def latent_stats(self) -> LatentStats:
        """Exact, because the mapping is affine. Axis k is what a unit of z[k] does."""
        count = len(self.lengths)
        rows = self(torch.eye(count + 1, count, device=self.lengths.device))
        return LatentStats(mean=rows[-1], axes=rows[:-1] - rows[-1])

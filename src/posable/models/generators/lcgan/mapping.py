"""The linear mapping network with a learned covariance (section 3.2, figure 4)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from posable.core.generator import LatentStats
from posable.core.reference import uses_reference_operations
from posable.models.layers import Dense
from posable.models.ops.weight_cache import WeightCache


class LinearMapping(nn.Module):
    """The mapping w = layers(U diag(d) z) has no activation anywhere, so that w stays Gaussian."""

    w_avg: Tensor | None
    folded_basis: Tensor | None

    def __init__(self, widths: Sequence[int], lr_multiplier: float, *, stores_w_avg: bool = False) -> None:
        super().__init__()
        self.register_buffer("w_avg", torch.zeros(widths[-1]) if stores_w_avg else None)
        self.register_buffer("folded_basis", None, persistent=False)
        self.vectors = nn.Parameter(torch.empty(widths[0], widths[0]).normal_())  # V
        self.lengths = nn.Parameter(torch.empty(widths[0]).normal_())  # d
        self._layers = [Dense(inputs, outputs, lr_multiplier=lr_multiplier) for inputs, outputs in pairwise(widths)]
        self.layers = nn.Sequential(*self._layers)
        self._basis = WeightCache[Tensor]()

    def basis(self) -> Tensor:
        """Compute U, the Gram-Schmidt basis of V's columns.

        QR gives it up to signs. Those are fixed here, or they would flip during training.
        """
        if self.folded_basis is not None:
            return self.folded_basis
        if uses_reference_operations():
            return _gram_schmidt(self.vectors)
        return self._basis.get([self.vectors], self._basis_by_qr)

    def _basis_by_qr(self) -> Tensor:
        # Apple's MPS has no QR.
        q, r = torch.linalg.qr(self.vectors.cpu() if self.vectors.is_mps else self.vectors)
        return torch.where(r.diagonal() < 0, -q, q).to(self.vectors.device)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers((z * self.lengths.abs()) @ self.basis().T)

    @torch.no_grad()
    def orthogonalise(self) -> None:
        """Give each layer random orthogonal weights of the usual size, so that the axes start out perpendicular."""
        for layer in self._layers:
            weight = torch.empty(layer.weight.shape)  # on the CPU, as Apple's MPS has no QR
            layer.weight.copy_(nn.init.orthogonal_(weight, max(weight.shape) ** 0.5 / layer.lr_multiplier))

    @torch.no_grad()
    def mix_codes(self, mixing: Tensor) -> None:
        """Change the first layer so that z maps to what z @ mixing mapped to. Axes of zero length stay unused."""
        weight = self._layers[0].weight
        scaled = (self.lengths.abs()[:, None] * self.basis().T).cpu().double()
        weight.copy_(weight @ (torch.linalg.pinv(scaled, rtol=1e-4) @ mixing.double() @ scaled).T.to(weight))

    def mean(self) -> Tensor:
        """Return the stored average w, or the exact mean where none is stored."""
        return self.layers(self.lengths.new_zeros(1, len(self.lengths)))[0] if self.w_avg is None else self.w_avg

    def latent_stats(self) -> LatentStats:
        """Return the exact distribution of w, as the mapping is affine. Axis k is what a unit of z[k] adds."""
        count = len(self.lengths)
        rows = self(torch.eye(count + 1, count, device=self.lengths.device))
        return LatentStats(mean=rows[-1], axes=rows[:-1] - rows[-1])


def _gram_schmidt(vectors: Tensor) -> Tensor:
    """Orthonormalise the columns by modified Gram-Schmidt, which ONNX can express, unlike QR."""
    remaining = vectors
    columns = []
    for index in range(vectors.shape[1]):
        column = remaining[:, index : index + 1]
        columns.append(column * column.square().sum().rsqrt())
        remaining = remaining - columns[-1] @ (columns[-1].T @ remaining)
    return torch.cat(columns, dim=1)

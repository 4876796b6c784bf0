"""SOAP with its matrix decompositions on the processor, because Apple's MPS lacks them or can hang in them."""

from typing import Any

from pytorch_optimizer import SOAP
from torch import Tensor

Factors = list[Any]  # a matrix for each axis of a weight, or an empty list for an axis that is not preconditioned


class PortableSOAP(SOAP):
    """This SOAP runs on any device, and leaves a gradient that is not finite to the trainer, which rolls back."""

    def get_orthogonal_matrix(self, moments: Factors) -> Factors:  # type: ignore[override]
        finite: Any = [each.nan_to_num(0, 0, 0) if len(each) else each for each in _on_cpu(moments)]
        return _placed_like(super().get_orthogonal_matrix(finite), moments)

    def get_orthogonal_matrix_qr(self, state: dict[str, Any], *args: Any, **kwargs: Any) -> Factors:
        variance: Tensor = state["exp_avg_sq"]
        if not variance.is_mps:
            return super().get_orthogonal_matrix_qr(state, *args, **kwargs)
        copy: dict[str, Any] = {"GG": _on_cpu(state["GG"]), "Q": _on_cpu(state["Q"]), "exp_avg_sq": variance.cpu()}
        bases = super().get_orthogonal_matrix_qr(copy, *args, **kwargs)
        variance.copy_(copy["exp_avg_sq"])  # which was reordered along with the bases
        return _placed_like(bases, state["GG"])


def _on_cpu(factors: Factors) -> Factors:
    return [each.cpu() if len(each) else each for each in factors]


def _placed_like(factors: Factors, others: Factors) -> Factors:
    return [each.to(other) if len(each) else each for each, other in zip(factors, others, strict=True)]

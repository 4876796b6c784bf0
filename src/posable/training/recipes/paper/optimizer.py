"""The optimiser with which the paper's objective learns in a short run."""

from torch import Tensor, nn

from posable.core.soap import SOAP, WeightGroup
from posable.models.layers import Dense, parameters_of


def adversarial_soap(network: nn.Module, lr: float, dense_lr_multiplier: float) -> SOAP:
    """Return SOAP without momentum for a whole network. The multiplier is for the dense layers that it slows down."""
    slowed = set(
        parameters_of(each for each in network.modules() if isinstance(each, Dense) and each.lr_multiplier < 1)
    )
    grouped: dict[tuple[bool, float], list[Tensor]] = {}  # stored optimiser states depend on the order of these
    for weight in network.parameters():
        is_matrix = weight.dim() > 1 and len(weight) > 1
        grouped.setdefault((is_matrix, lr * (dense_lr_multiplier if weight in slowed else 1)), []).append(weight)
    return SOAP([WeightGroup(weights, *settings) for settings, weights in grouped.items()], (0.0, 0.99))

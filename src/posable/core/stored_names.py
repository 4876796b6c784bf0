"""The names under which tensors are stored, where those differ from the attributes that hold them.

Model files, sessions and the model's identity use the stored names, so renaming an attribute needs only a line here.
"""

import re
from typing import Any

from torch import Tensor, nn

_STORED_NAMES = {
    r"\bto_rgb": "painter",
    r"\bfrom_rgb\b": "from_picture",
    r"^mapping\.w_avg$": "mapping.average",
    r"^(geometry|appearance)\.w_avg$": r"\1.centre",
}


def stored_name(name: str) -> str:
    """Translate a key of a state dict into its stored name. A stored name is returned as it is."""
    for pattern, replacement in _STORED_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def stored_state(network: nn.Module) -> dict[str, Tensor]:
    """Return a network's state dict under the stored names."""
    return {stored_name(name): tensor for name, tensor in network.state_dict().items()}


def accept_stored_names(network: nn.Module) -> None:
    """Make `load_state_dict` take the stored names too, which older checkpoints hold."""
    network.register_load_state_dict_pre_hook(_rename_stored)


def _rename_stored(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in network.state_dict():
        if prefix + stored_name(name) in state:
            state[prefix + name] = state.pop(prefix + stored_name(name))

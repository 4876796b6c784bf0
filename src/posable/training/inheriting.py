"""`--from`: a new run's networks take a model's weights. Those that a larger resolution adds keep their fresh ones."""

import re
from pathlib import Path

from torch import Tensor

from posable.core.model import Model
from posable.core.model_file import load_weights, read_aux_networks
from posable.training.objective import GeneratorObjective


def inherit(objective: GeneratorObjective, model: Model, path: Path) -> bool:
    """Returns whether the model's file also holds the networks that trained it."""
    inherited = {_wherever(name): value for name, value in model.generator.state_dict().items()}
    weights = {name: inherited.get(_wherever(name), fresh) for name, fresh in objective.generator.state_dict().items()}
    load_weights(objective.generator, weights, path)
    load_weights(objective.average, weights, path)
    if companions := read_aux_networks(path):
        if added := len(objective.generator.stages) - len(model.generator.stages):
            companions = objective.companions.state_dict() | _deeper(companions, added)
        load_weights(objective.companions, companions, path)
    return bool(companions)


def _wherever(name: str) -> str:
    """The pose field's weights serve at any size, so its block is no part of their name."""
    return re.sub(r"block[0-9]+\.pose", "pose", name)


def _deeper(companions: dict[str, Tensor], added: int) -> dict[str, Tensor]:
    """The paper's discriminator gets its new blocks in front, after a new first layer."""
    return {
        re.sub(r"(?<=^discriminator\.blocks\.)[0-9]+", lambda depth: str(int(depth[0]) + added), name): value
        for name, value in companions.items()
        if not name.startswith("discriminator.from_picture.")
    }

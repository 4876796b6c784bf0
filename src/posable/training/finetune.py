"""`--from`: starts a new run's networks from the weights in a model file."""

from pathlib import Path

from posable.core.model import Model
from posable.core.model_file import damaged, load_weights
from posable.loading import load_aux_networks
from posable.training.migrations import migrate_aux_networks, with_todays_heads
from posable.training.objective import GeneratorObjective
from posable.training.recipes.registry import all_presets, find_preset


def inherit_weights(objective: GeneratorObjective, preset: str, model: Model, path: Path) -> None:
    """Copy a model's weights into an objective. Layers that a larger resolution adds keep their fresh weights.

    The auxiliary networks in the file at `path` are copied too, unless another recipe than that of `preset` made them.
    """
    objective.generator.inherit_weights(model.generator)
    objective.ema.load_state_dict(objective.generator.state_dict())
    of_other_recipes = all_presets().keys() - find_preset(preset)[0].presets.keys()
    if model.card.training and model.card.training[-1].preset in of_other_recipes:
        return
    if weights := with_todays_heads(migrate_aux_networks(load_aux_networks(path))):
        added_stages = len(objective.generator.stages) - len(model.generator.stages)
        try:
            weights = objective.inherited_aux_weights(weights, added_stages)
        except RuntimeError as error:
            raise damaged(path, "the networks that trained its generator do not fit it") from error
        load_weights(objective.aux_networks, weights, path)

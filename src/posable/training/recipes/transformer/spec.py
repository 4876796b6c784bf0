"""The transformer stage's presets, its stored settings, and how its objective and outputs are built."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from posable.core.card import TrainingRecord
from posable.core.generator import Generator
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.models.transformer.config import Architecture, TransformerConfig, sizes_for
from posable.models.transformer.network import LatentTransformer
from posable.training.budget import Budget, TrainState
from posable.training.config import LaterStageSettings, SaveSchedule
from posable.training.options import TransformerChoices, given_choices
from posable.training.recipes.spec import Stage, StageInputs, StageOutputs, StageRecipe, choose_preset
from posable.training.recipes.transformer.objective import TransformerHyperparameters, TransformerObjective
from posable.training.verdict import check_has_learned

_UNLEARNED = (
    "The transformer has learned next to nothing.\n"
    "Train it for longer. If that does not help, the generator's poses repaint things instead of moving them."
)


class TransformerPreset(NamedTuple):
    architecture: Architecture
    hyperparameters: TransformerHyperparameters
    budget: Budget
    saves: SaveSchedule


PRESETS = {
    "quick": TransformerPreset(
        Architecture(
            width=96,
            input_width=48,
            heads=4,
            head_width=24,
            hidden_width=192,
            encoder_depth=2,
            decoder_depth=2,
            feature_size=32,
            coordinates=True,
            modes=64,
        ),
        TransformerHyperparameters(
            inputs="subsets",
            psi=0.5,
            psi_spread=0.3,
            lr=2e-3,
            final_lr_fraction=0.02,
            idle_steps=1,
            betas=(0.9, 0.98),
            perturbations=6,
            pool=512,
            subset_sizes=(1, 32, 3, 16, 8, 32),
            batch=32,
            blend=1.0,
            as_drags=True,
            motion_fraction=0.9,
            sketches=True,
            measured_latents=256,
        ),
        Budget(minutes=5),
        SaveSchedule(),
    ),
    "paper": TransformerPreset(
        Architecture(), TransformerHyperparameters(), Budget(steps=60_000), SaveSchedule(seconds=600, validate_every=1)
    ),
    "debug": TransformerPreset(
        Architecture(
            width=16,
            input_width=8,
            heads=2,
            head_width=8,
            hidden_width=16,
            encoder_depth=1,
            decoder_depth=1,
            feature_size=16,
        ),
        TransformerHyperparameters(inputs="subsets", measured_latents=4, trial_drags=1),
        Budget(steps=100),
        SaveSchedule(steps=10, validate_every=5),
    ),
}


class TransformerSettings(LaterStageSettings, TransformerChoices, frozen=True):
    trains: Literal["transformer"] = "transformer"
    network: TransformerConfig
    hyperparameters: TransformerHyperparameters


def _plan(choices: TransformerChoices, generator: Generator) -> TransformerSettings:
    preset = choose_preset(PRESETS, choices.preset)
    inputs = choices.inputs or preset.hyperparameters.inputs
    network = preset.architecture.model_dump() | sizes_for(generator, preset.architecture.feature_size)
    network |= {"features": choices.features, "position_embeddings": choices.position_embeddings}
    sketches = preset.hyperparameters.sketches and choices.flow == "dis"  # beside RAFT, drawing costs little
    training = {"flow": choices.flow, "inputs": inputs, "sketches": sketches}
    return TransformerSettings(
        **given_choices(choices.model_copy(update={"inputs": inputs}), TransformerChoices),
        network=TransformerConfig.model_validate(network),
        hyperparameters=preset.hyperparameters.model_copy(update=training),
        budget=preset.budget,
        generator=identity_of(generator),
    )


def _build(settings: TransformerSettings, inputs: StageInputs) -> Stage:
    model = inputs.model
    transformer = LatentTransformer(settings.network).to(model.generator.device)
    objective = TransformerObjective(model, transformer, settings.hyperparameters)

    def prepare() -> None:
        budget = settings.budget
        # A ridge regression would like more pairs than a short run makes in all.
        most_latents = budget.steps / 4 if budget.steps and settings.network.modes else math.inf
        objective.prepare(inputs.began + budget.training_seconds(0) / 8, most_latents)

    def model_at(state: TrainState) -> Model:
        card = model.card.model_copy(update={"transformer": _record(settings, state)})
        return replace(model, card=card, transformer=objective.calibrated())

    outputs = StageOutputs(
        model=model_at,
        generator=lambda: model.generator,
        aux_networks=lambda: inputs.aux_networks,
        sheets=lambda _: {"drags.png": objective.trial_sheet()},
        metrics=lambda: {"held_out_error": objective.held_out_error()},
        judged_by="held_out_error",
        checks={"held_out_error": partial(check_has_learned, _UNLEARNED)},
    )
    description = f"latent transformer, preset {settings.preset}, on {model.generator.device}"
    return Stage(objective, prepare, outputs, PRESETS[settings.preset].saves, description)


def _record(settings: TransformerSettings, state: TrainState) -> TrainingRecord:
    return TrainingRecord(
        data="generated pairs",
        pictures=state.step * settings.hyperparameters.perturbations,
        preset=settings.preset,
        steps=state.step,
        minutes=state.minutes,
        settings=settings.model_dump(mode="json", include={"seed", "budget"})
        | {"recipe": settings.hyperparameters.model_dump(mode="json")},
    )


TRANSFORMER = StageRecipe(
    name="transformer",
    choices=TransformerChoices,
    settings=TransformerSettings,
    budgets={name: preset.budget for name, preset in PRESETS.items()},
    plan=_plan,
    build=_build,
)

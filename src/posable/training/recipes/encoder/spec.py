"""The encoder stage's presets, its stored settings, and how its objective and outputs are built."""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from posable.core.card import TrainingRecord
from posable.core.generator import Generator
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.models.encoder.compact import CompactEncoder
from posable.models.encoder.config import CompactConfig
from posable.pose.cost import is_large
from posable.training.budget import Budget, TrainState
from posable.training.config import LaterStageSettings, SaveSchedule
from posable.training.options import EncoderChoices, given_choices
from posable.training.recipes.encoder.objective import EncoderHyperparameters, EncoderObjective
from posable.training.recipes.spec import Stage, StageInputs, StageOutputs, StageRecipe, choose_preset
from posable.training.verdict import check_has_learned

_UNLEARNED = "The encoder has learned next to nothing, so photos may be fitted poorly. Train it for longer."


class EncoderPreset(NamedTuple):
    network: CompactConfig  # its size is an upper limit; a small generator gets a smaller one
    hyperparameters: EncoderHyperparameters
    budget: Budget
    saves: SaveSchedule


PRESETS = {
    "quick": EncoderPreset(CompactConfig(), EncoderHyperparameters(), Budget(minutes=5), SaveSchedule()),
    "debug": EncoderPreset(
        CompactConfig(size=32, width=4, hidden_width=8, passes=2, axes=8),
        EncoderHyperparameters(passes=1, generated=2, real=1),
        Budget(steps=100),
        SaveSchedule(steps=10, validate_every=5),
    ),
}


class EncoderSettings(LaterStageSettings, EncoderChoices, frozen=True):
    trains: Literal["encoder"] = "encoder"
    network: CompactConfig
    hyperparameters: EncoderHyperparameters


def _plan(choices: EncoderChoices, generator: Generator) -> EncoderSettings:
    preset = choose_preset(PRESETS, choices.preset)
    size = max(size for size in (32, 64, 128) if size <= min(max(generator.resolution, 64), preset.network.size))
    # A backward pass through a large generator takes gigabytes for each picture.
    hp = preset.hyperparameters.model_copy(update={"real": 1}) if is_large(generator) else preset.hyperparameters
    return EncoderSettings(
        **given_choices(choices, EncoderChoices),
        network=preset.network.model_copy(update={"size": size}),
        hyperparameters=hp,
        budget=preset.budget,
        generator=identity_of(generator),
    )


def _build(settings: EncoderSettings, inputs: StageInputs) -> Stage:
    model = inputs.model
    device = model.generator.device
    encoder = CompactEncoder(settings.network, model.generator).to(device)
    sample_real = inputs.pictures.sampler(mirror=settings.mirror, device=device) if inputs.pictures else None
    objective = EncoderObjective(model, encoder, settings.hyperparameters, sample_real)

    def model_at(state: TrainState) -> Model:
        card = model.card.model_copy(update={"encoder": _record(settings, state)})
        return replace(model, card=card, encoder=encoder)

    outputs = StageOutputs(
        model=model_at,
        generator=lambda: model.generator,
        aux_networks=lambda: inputs.aux_networks,
        sheets=lambda _: {"encodings.png": objective.validate()[1]},
        metrics=lambda: {"held_out_error": objective.validate()[0]},
        judged_by="held_out_error",
        checks={"held_out_error": partial(check_has_learned, _UNLEARNED)},
    )
    description = f"photo encoder, preset {settings.preset}, on {device}"
    return Stage(objective, objective.prepare, outputs, PRESETS[settings.preset].saves, description)


def _record(settings: EncoderSettings, state: TrainState) -> TrainingRecord:
    return TrainingRecord(
        data=f"generated pairs and {settings.data}" if settings.data else "generated pairs",
        pictures=state.step * settings.hyperparameters.generated,
        preset=settings.preset,
        steps=state.step,
        minutes=state.minutes,
        settings=settings.model_dump(mode="json", include={"seed", "mirror", "budget"})
        | {"recipe": settings.hyperparameters.model_dump(mode="json")},
    )


ENCODER = StageRecipe(
    name="encoder",
    choices=EncoderChoices,
    settings=EncoderSettings,
    budgets={name: preset.budget for name, preset in PRESETS.items()},
    plan=_plan,
    build=_build,
    picture_size=lambda settings: settings.network.size,
)

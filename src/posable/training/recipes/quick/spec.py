"""The quick recipe's presets: a compact LC-GAN, and a StyleGAN2 and an EigenGAN of the same widths as baselines."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from pydantic import BaseModel

from posable.core.model import Model
from posable.models.generators.eigengan import EigenGAN, EigenGANConfig
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.training.budget import Budget
from posable.training.recipes.networks import cut_to, lcgan_networks
from posable.training.recipes.quick.objective import QuickHyperparameters, QuickObjective
from posable.training.recipes.quick.pose_kind import PoseKind, pose_kind
from posable.training.recipes.quick.sizing import (
    CODE_SCALE,
    STEPS_NEEDED_TO_SHRINK_CODES,
    STEPS_NEEDED_TO_WIDEN,
    choose_width,
    fit_to_budget,
)
from posable.training.recipes.spec import Augmentation, Conditions, Networks, Preset, Recipe

_Adapt = Callable[[QuickHyperparameters, Conditions], tuple[int, QuickHyperparameters]]

_SHARED = QuickHyperparameters(
    soap=True,
    discriminator_soap=True,
    discriminator_lr=1e-3,
    adversarial_weight=0.25,
    texture_weight=40.0,
    final_lr_fraction=0.1,
    largest_whole=128,
)
_FOR_LCGAN = {
    "kernel_lr_multiplier": 5.0,
    "style_lr_multiplier": 2.0,
    "mapping_lr_multiplier": 0.05,
    "lcgan_losses": True,
    "contrast_weight": 0.02,
    "alignment_weight": 3.0,
    "color_histogram_weight": 8.0,
}
_LCGAN = LCGANConfig(
    blocks="compact",
    widths=(192, 192, 128, 64, 32, 16, 16, 8, 8),
    geometry_mapping=(32, 32),
    appearance_mapping=(64, 128),
    mapping_lr_multiplier=1.0,
    max_flow=0.05,
    pose_size=64,
)
# The full learning rate would first undo much of what a --from model has learned.
_GOING_ON = {"lr": 0.0007, "ema_rampup": 0.15}
# One that has trained for long has its poses widened, and made to keep the colours.
_REFINING = {"code_scales": (CODE_SCALE, CODE_SCALE), "motion_code_scale": 0.72, "color_histogram_weight": 50.0}
_GATED_SIZE = 16
_GATED: dict[str, object] = {"pose_first": True, "gate_weight": 10.0, "target_nudge": 0.3}
_HYPERPARAMETERS_FOR: dict[PoseKind, dict[str, object]] = {
    "warp": {},
    "turn": {**_GATED, "turning": True},
    "articulation": {**_GATED, "articulated": True},
}
# Where parts move against each other, patches that each look real can still add up to a distorted subject.
_JUDGED_WHOLE = {"whole_picture_weight": 1.0, "adversarial_weight": 0.04, "texture_weight": 10.0}
_DISCRIMINATORS_FOR: dict[PoseKind, dict[str, float]] = {
    "warp": {},
    "turn": _JUDGED_WHOLE,
    "articulation": _JUDGED_WHOLE,
}
_STYLEGAN2 = StyleGAN2Config(
    mapping=MappingConfig(z_dim=96, widths=(128, 128)),
    widths=_LCGAN.widths,
    noise=False,
    feature_taps=(0.5, 0.5),  # behind the usual four taps, detail is learned too slowly for a run of minutes
)
_EIGENGAN = EigenGANConfig(widths=_LCGAN.widths, axes=8)
_MOST_CHANNELS = 512


def _preset(networks: Networks, hp: QuickHyperparameters, adapt: _Adapt) -> Preset[QuickHyperparameters]:
    return Preset(
        networks=networks,
        hyperparameters=hp,
        resolution=None,
        budget=Budget(minutes=10),
        augmentation=Augmentation(default_below=1_000, adapts_over=4_000),
        later_stages={"transformer": "quick", "encoder": "quick"},
        adapt=adapt,
    )


def _lcgans(factor: int = 1, *, is_gated: bool = False) -> Networks:
    """Return the compact LC-GANs with so many times the usual channels."""
    widths = tuple(min(factor * width, _MOST_CHANNELS) for width in _LCGAN.widths)
    return lcgan_networks(_LCGAN.model_copy(update={"widths": widths, "gated_size": _GATED_SIZE if is_gated else 0}))


def _grow_lcgan(config: LCGANConfig, resolution: int) -> BaseModel | None:
    """Enlarge a --from model by blocks of the width that it was trained at."""
    factor_of = {min(factor * _LCGAN.widths[0], _MOST_CHANNELS): factor for factor in STEPS_NEEDED_TO_WIDEN}
    return _lcgans(factor_of.get(config.widths[0], 1)).grow(config, resolution)


def _recipe_of(model: Model) -> Mapping[str, object]:
    """Return the hyperparameters that last trained a model, as far as its card records them."""
    recipe = model.card.training[-1].settings.get("recipe") if model.card.training else None
    return recipe if isinstance(recipe, dict) else {}


def _codes_of(model: Model) -> dict[str, object]:
    """Return the hyperparameters that give the real pictures the codes that a model was trained on."""
    if not dict(model.generator.config)["gated_size"]:
        return {}
    return _GATED | {name: bool(_recipe_of(model).get(name)) for name in ("turning", "articulated")}


def _discriminators_of(model: Model) -> dict[str, float]:
    """Return the weights of the losses that go with the discriminators that trained a model."""
    return _JUDGED_WHOLE if _recipe_of(model).get("whole_picture_weight") else {}


def _baseline_preset(networks: Networks, **changes: float) -> Preset[QuickHyperparameters]:
    def adapt(hp: QuickHyperparameters, conditions: Conditions) -> tuple[int, QuickHyperparameters]:
        origin = conditions.origin
        weights = _discriminators_of(origin) if origin else _DISCRIMINATORS_FOR[pose_kind(conditions)]
        return fit_to_budget(networks, hp.model_copy(update=weights), conditions)

    return _preset(networks, _SHARED.model_copy(update=changes), adapt)


def _lcgan_preset(instead: Mapping[PoseKind, PoseKind]) -> Preset[QuickHyperparameters]:
    """Return an LC-GAN preset that trains for other kinds of pose instead of these.

    A --from model keeps its own gates, or its lack of them, and the codes that go along.
    """

    def adapt(hp: QuickHyperparameters, conditions: Conditions) -> tuple[int, QuickHyperparameters]:
        if origin := conditions.origin:
            is_mature = sum(run.steps for run in origin.card.training) >= STEPS_NEEDED_TO_SHRINK_CODES
            changes = {
                **_codes_of(origin),
                **_discriminators_of(origin),
                **_GOING_ON,
                **(_REFINING if is_mature else {}),
            }
        else:
            found = pose_kind(conditions)
            changes = {**_HYPERPARAMETERS_FOR[instead.get(found, found)], **_DISCRIMINATORS_FOR[found]}
        hp = hp.model_copy(update=changes)
        return fit_to_budget(_lcgans(is_gated=hp.pose_first), hp, conditions)

    def size_networks(hp: QuickHyperparameters, conditions: Conditions) -> Networks:
        return choose_width(partial(_lcgans, is_gated=hp.pose_first), hp, conditions)

    return replace(
        _preset(replace(_lcgans(), grow=_grow_lcgan), _SHARED.model_copy(update=_FOR_LCGAN), adapt),
        optional_losses={
            "contrast": "contrast_weight",
            "spectral": "spectral_weight",
            "alignment": "alignment_weight",
            "color-histogram": "color_histogram_weight",
        },
        size_networks=size_networks,
    )


QUICK = Recipe(
    name="quick",
    hyperparameters=QuickHyperparameters,
    objective=QuickObjective,
    presets={
        "quick": _lcgan_preset({}),
        "quick-gated": _lcgan_preset({"warp": "turn"}),
        "quick-ungated": _lcgan_preset({"turn": "warp", "articulation": "warp"}),
        "quick-stylegan2": _baseline_preset(
            Networks(StyleGAN2.family, partial(cut_to, _STYLEGAN2)),
            # Its mapping is slowed a hundredfold already, and its toRGB layers add up, which makes the colours swing.
            mapping_lr_multiplier=5.0,
            to_rgb_lr_multiplier=0.3,
            kernel_lr_multiplier=8.0,
            style_lr_multiplier=0.6,
        ),
        "quick-eigengan": _baseline_preset(
            Networks(EigenGAN.family, partial(cut_to, _EIGENGAN)), kernel_lr_multiplier=5.0
        ),
    },
)

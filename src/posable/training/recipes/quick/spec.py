"""The quick recipe's presets: a compact LC-GAN, and a StyleGAN2 and an EigenGAN of the same widths as baselines."""

from dataclasses import replace
from functools import partial

from pydantic import BaseModel

from posable.models.generators.eigengan import EigenGAN, EigenGANConfig
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.training.budget import Budget
from posable.training.recipes.networks import cut_to, lcgan_networks
from posable.training.recipes.quick.objective import QuickHyperparameters, QuickObjective
from posable.training.recipes.quick.sizing import FACTORS, fit_to_budget
from posable.training.recipes.spec import Augmentation, Networks, Preset, Recipe

_LCGAN = LCGANConfig(
    blocks="compact",
    widths=(192, 192, 128, 64, 32, 16, 16, 8, 8),
    geometry_mapping=(32, 32),
    appearance_mapping=(64, 128),
    mapping_lr_multiplier=1.0,
    max_flow=0.05,
    pose_size=64,
    gated_size=16,
)
_STYLEGAN2 = StyleGAN2Config(
    mapping=MappingConfig(z_dim=96, widths=(128, 128)),
    widths=_LCGAN.widths,
    noise=False,
    feature_taps=(0.5, 0.5),  # behind the usual four taps, detail is learned too slowly for a run of minutes
)
_EIGENGAN = EigenGANConfig(widths=_LCGAN.widths, axes=8)
_MOST_CHANNELS = 512


def _preset(networks: Networks, hp: QuickHyperparameters) -> Preset[QuickHyperparameters]:
    return Preset(
        networks=networks,
        hyperparameters=hp,
        resolution=None,
        budget=Budget(minutes=10),
        augmentation=Augmentation(default_below=1_000, adapts_over=4_000),
        later_stages={"transformer": "quick", "encoder": "quick"},
        adapt=partial(fit_to_budget, lambda _: networks, can_widen=False),
    )


def _lcgans(factor: int = 1) -> Networks:
    """Return the compact LC-GANs with so many times the usual channels."""
    widths = tuple(min(factor * width, _MOST_CHANNELS) for width in _LCGAN.widths)
    return lcgan_networks(_LCGAN.model_copy(update={"widths": widths}))


def _grow_lcgan(config: LCGANConfig, resolution: int) -> BaseModel | None:
    """Enlarge a --from model by blocks of the width that it was trained at."""
    factor_of = {min(factor * _LCGAN.widths[0], _MOST_CHANNELS): factor for factor in FACTORS}
    return _lcgans(factor_of.get(config.widths[0], 1)).grow(config, resolution)


def _baseline(family: str, largest: BaseModel, **lr_multipliers: float) -> Preset[QuickHyperparameters]:
    """Return the preset of a generator whose z has no pose and no look for a loss to keep apart."""
    changes = {f"{group}_lr_multiplier": multiplier for group, multiplier in lr_multipliers.items()}
    hp = QuickHyperparameters(alignment_weight=0, color_histogram_weight=0).model_copy(update=changes)
    return _preset(Networks(family, partial(cut_to, largest)), hp)


QUICK = Recipe(
    name="quick",
    hyperparameters=QuickHyperparameters,
    objective=QuickObjective,
    presets={
        "quick": replace(
            _preset(replace(_lcgans(), grow=_grow_lcgan), QuickHyperparameters()),
            optional_losses={"alignment": "alignment_weight", "color-histogram": "color_histogram_weight"},
            adapt=partial(fit_to_budget, _lcgans, can_widen=True),
        ),
        # Its mapping is slowed a hundredfold already, and its toRGB layers add up, which makes the colours swing.
        "quick-stylegan2": _baseline(StyleGAN2.family, _STYLEGAN2, mapping=5.0, style=0.6, to_rgb=0.3, kernel=8.0),
        "quick-eigengan": _baseline(EigenGAN.family, _EIGENGAN, mapping=1.0, style=1.0),
    },
    can_compile=True,
)

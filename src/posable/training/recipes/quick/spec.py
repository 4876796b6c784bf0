"""The quick recipe's presets: a compact LC-GAN, and a StyleGAN2 and an EigenGAN of the same widths as baselines."""

from collections.abc import Mapping
from functools import partial

from posable.models.generators.eigengan import EigenGAN, EigenGANConfig
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.training.budget import Budget
from posable.training.recipes.networks import cut_to, lcgan_networks
from posable.training.recipes.quick.objective import QuickHyperparameters, QuickObjective
from posable.training.recipes.quick.sizing import fit_to_budget
from posable.training.recipes.spec import Augmentation, Networks, Preset, Recipe

_LCGAN = LCGANConfig(
    blocks="compact",
    widths=(192, 192, 128, 64, 32, 16, 16, 8, 8),
    geometry_mapping=(32, 32),
    appearance_mapping=(64, 128),
    mapping_lr_multiplier=1.0,
    max_flow=0.05,
    pose_size=64,
)
_STYLEGAN2 = StyleGAN2Config(
    mapping=MappingConfig(z_dim=96, widths=(128, 128)),
    widths=_LCGAN.widths,
    noise=False,
    feature_taps=(0.5, 0.5),  # behind the usual four taps, detail is learned too slowly for a run of minutes
)
_EIGENGAN = EigenGANConfig(widths=_LCGAN.widths, axes=8)


def _preset(
    networks: Networks, hp: QuickHyperparameters, optional_losses: Mapping[str, str] | None = None
) -> Preset[QuickHyperparameters]:
    return Preset(
        networks=networks,
        hyperparameters=hp,
        resolution=None,
        budget=Budget(minutes=10),
        augmentation=Augmentation(default_below=1_000, adapts_over=4_000),
        later_stages={"transformer": "quick", "encoder": "quick"},
        optional_losses=optional_losses or {},
        adapt=partial(fit_to_budget, networks),
    )


QUICK = Recipe(
    name="quick",
    hyperparameters=QuickHyperparameters,
    objective=QuickObjective,
    presets={
        "quick": _preset(
            lcgan_networks(_LCGAN),
            QuickHyperparameters(
                mapping_lr_multiplier=0.05, lcgan_losses=True, alignment_weight=3.0, color_histogram_weight=2.0
            ),
            optional_losses={
                "contrast": "contrast_weight",
                "spectral": "spectral_weight",
                "alignment": "alignment_weight",
                "color-histogram": "color_histogram_weight",
            },
        ),
        "quick-stylegan2": _preset(
            Networks(StyleGAN2.family, partial(cut_to, _STYLEGAN2)),
            # Its mapping is slowed a hundredfold already, and its toRGB layers add up, which makes the colours swing.
            QuickHyperparameters(
                warm_lr=0.03, mapping_lr_multiplier=5.0, style_lr_multiplier=0.3, to_rgb_lr_multiplier=0.3
            ),
        ),
        "quick-eigengan": _preset(Networks(EigenGAN.family, partial(cut_to, _EIGENGAN)), QuickHyperparameters()),
    },
)

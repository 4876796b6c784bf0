"""Every preset and schedule, in one table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from posable.core.devices import Placement
from posable.core.generator import Generator
from posable.models.encoder.config import CompactConfig
from posable.models.generators.eigengan import EigenGAN, EigenGANConfig
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.lcgan.generator import LCGAN
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.models.transformer.config import Architecture
from posable.training.encoder import EncoderRecipe
from posable.training.objective import Draw, GeneratorObjective
from posable.training.paper import PaperObjective, PaperRecipe
from posable.training.quick import QuickObjective, QuickRecipe
from posable.training.transformer import TransformerRecipe

Recipe = PaperRecipe | QuickRecipe
GeneratorConfig = LCGANConfig | StyleGAN2Config | EigenGANConfig

PresetName = Literal[
    "quick", "quick-stylegan2", "quick-eigengan", "scratch", "paper-256", "paper-512", "paper-1024", "debug"
]

RESOLUTIONS = (32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True)
class Cadence:
    """How often a run saves."""

    seconds: float = 60
    steps: int | None = None
    review_every: int = 2  # saves; the first and the last are always reviewed


@dataclass(frozen=True)
class TransformerPreset:
    architecture: Architecture
    recipe: TransformerRecipe
    steps: int | None = None
    minutes: float | None = None
    cadence: Cadence = Cadence()


@dataclass(frozen=True)
class EncoderPreset:
    network: CompactConfig  # its size is the most; a small generator gets less
    recipe: EncoderRecipe
    steps: int | None = None
    minutes: float | None = None
    cadence: Cadence = Cadence()


@dataclass(frozen=True)
class Preset:
    largest: GeneratorConfig  # a smaller resolution drops its last levels
    recipe: Recipe
    resolution: int | None  # None: fitted to the budget and the device
    steps: int | None = None
    minutes: float | None = None
    cadence: Cadence = Cadence()

    def generator(self, resolution: int) -> GeneratorConfig:
        levels = resolution.bit_length() - 2
        # Below 256 px, the paper's network drops its first levels instead, as in the authors' code.
        last = max(levels, 7) if self.largest is _PAPER else levels
        return self.largest.model_copy(update={"widths": self.largest.widths[last - levels : last]})


class Schedule(NamedTuple):
    steps: int
    freeze_from: int


class Augmenting(NamedTuple):
    below: int  # pictures, for it to be on by default
    over: int  # pictures seen, for it to adapt fully


# By the first word of a preset's name. The paper's smallest set, which it does not augment, has 15,000 pictures.
AUGMENTING = {
    "quick": Augmenting(1_000, 4_000),
    "scratch": Augmenting(1_000, 20_000),
    "paper": Augmenting(10_000, 500_000),
    "debug": Augmenting(0, 400),
}

SCHEDULES = {
    "ffhq": Schedule(900_000, 500_000),
    "celeba-hq": Schedule(700_000, 300_000),
    "afhq": Schedule(450_000, 150_000),
}

_PAPER = LCGANConfig(
    blocks="paper",
    widths=(512, 512, 512, 512, 512, 256, 128, 64, 32),
    geometry_mapping=(64,) * 13,
    appearance_mapping=(64, 128, 256) + (512,) * 10,
    mapping_rate=0.01,
    max_flow=0.1,
)
_COMPACT = LCGANConfig(
    blocks="compact",
    widths=(192, 192, 128, 64, 32, 16, 16, 8, 8),
    geometry_mapping=(32, 32),
    appearance_mapping=(64, 128),
    mapping_rate=1.0,
    max_flow=0.05,
    pose_size=64,
)
_STYLEGAN2 = StyleGAN2Config(
    mapping=MappingConfig(z_dim=96, widths=(128, 128)),
    widths=_COMPACT.widths,
    noise=False,
    feature_taps=(0.5, 0.5),  # behind the usual four taps, detail is learned too slowly for a run of minutes
)
_EIGENGAN = EigenGANConfig(widths=_COMPACT.widths, axes=8)
_NARROW = _PAPER.model_copy(
    update={
        "widths": (64, 64, 32, 16, 16, 8, 8, 8, 8),
        "geometry_mapping": (16,) * 3,
        "appearance_mapping": (32, 64, 64),
    }
)
_TINY = _PAPER.model_copy(
    update={"widths": (16, 16) + (8,) * 7, "geometry_mapping": (8, 8, 8), "appearance_mapping": (8, 16, 16)}
)
_DEBUG = PaperRecipe(
    batch=8,
    part=4,
    grouped=True,
    embedding_width=8,
    average_decay=0.9,
    average_from=10,
    freeze_from=80,
    freeze_down_to=32,
)
_SCRATCH = PaperRecipe(
    batch=16,
    grouped=True,
    embedding_width=64,
    r1_weight=10 * (32 / 256) ** 2,  # the paper's, in proportion to the pixels
    average_decay=0.995,
    average_from=200,
)
_PAPERS = PaperRecipe(grouped=True)
_PAPERS_LARGEST = PaperRecipe(grouped=True, rate=0.001, part=4)

PRESETS = {
    "quick": Preset(_COMPACT, QuickRecipe(slip_weight=3.0, tint_weight=2.0), None, minutes=10),
    "quick-stylegan2": Preset(_STYLEGAN2, QuickRecipe(warm_rate=0.03, style_share=0.3), None, minutes=10),
    "quick-eigengan": Preset(_EIGENGAN, QuickRecipe(), None, minutes=10),
    "scratch": Preset(_NARROW, _SCRATCH, 32, steps=9_000),
    "paper-256": Preset(_PAPER, _PAPERS, 256, SCHEDULES["ffhq"].steps, cadence=Cadence(600, review_every=1)),
    "paper-512": Preset(_PAPER, _PAPERS, 512, SCHEDULES["ffhq"].steps, cadence=Cadence(600, review_every=1)),
    "paper-1024": Preset(_PAPER, _PAPERS_LARGEST, 1024, SCHEDULES["ffhq"].steps, cadence=Cadence(600, review_every=1)),
    "debug": Preset(_TINY, _DEBUG, 32, steps=100, cadence=Cadence(steps=10, review_every=5)),
}

TRANSFORMER_PRESETS = {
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
        ),
        TransformerRecipe(
            inputs="subsets",
            psi=0.7,
            phi=0.3,
            rate=4e-3,
            final_rate=0.05,
            betas=(0.9, 0.98),
            perturbations=4,
            pool=512,
            subset_sizes=(1, 3, 1, 8, 2, 24),
            batch=48,
            blend=1.5,
            motion_share=0.9,
            measured_latents=32,
        ),
        minutes=5,
    ),
    "paper": TransformerPreset(Architecture(), TransformerRecipe(), steps=60_000, cadence=Cadence(600, review_every=1)),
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
        TransformerRecipe(inputs="subsets", measured_latents=4, trial_drags=1),
        steps=100,
        cadence=Cadence(steps=10, review_every=5),
    ),
}

ENCODER_PRESETS = {
    "quick": EncoderPreset(CompactConfig(), EncoderRecipe(), minutes=5),
    "debug": EncoderPreset(
        CompactConfig(size=32, width=4, hidden_width=8, passes=2, axes=8),
        EncoderRecipe(passes=1, generated=2, real=1),
        steps=100,
        cadence=Cadence(steps=10, review_every=5),
    ),
}


def build_objective(config: GeneratorConfig, recipe: Recipe, placement: Placement, draw: Draw) -> GeneratorObjective:
    if isinstance(recipe, PaperRecipe):
        assert isinstance(config, LCGANConfig)
        return PaperObjective(LCGAN(config).place(placement), recipe, placement, draw)
    families: dict[type, Callable[..., Generator]] = {
        LCGANConfig: LCGAN,
        StyleGAN2Config: StyleGAN2,
        EigenGANConfig: EigenGAN,
    }
    return QuickObjective(families[type(config)](config).place(placement), recipe, placement, draw)

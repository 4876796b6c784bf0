"""The paper recipe's presets: the paper's three sizes, and two narrow networks for a CPU."""

from dataclasses import replace

from posable.models.generators.lcgan.config import LCGANConfig
from posable.training.budget import Budget
from posable.training.config import SaveSchedule
from posable.training.recipes.networks import lcgan_networks
from posable.training.recipes.paper.objective import PaperHyperparameters, PaperObjective
from posable.training.recipes.spec import Adapted, Augmentation, Conditions, Preset, Recipe, Schedule, unchanged

_PAPER_NETWORK = LCGANConfig(
    blocks="paper",
    widths=(512, 512, 512, 512, 512, 256, 128, 64, 32),
    geometry_mapping=(64,) * 13,
    appearance_mapping=(64, 128, 256) + (512,) * 10,
    mapping_lr_multiplier=0.01,
    max_flow=0.1,
)
_NARROW_NETWORK = _PAPER_NETWORK.model_copy(
    update={
        "widths": (64, 64, 32, 16, 16, 8, 8, 8, 8),
        "geometry_mapping": (16,) * 3,
        "appearance_mapping": (32, 64, 64),
    }
)
_TINY_NETWORK = _PAPER_NETWORK.model_copy(
    update={"widths": (16, 16) + (8,) * 7, "geometry_mapping": (8, 8, 8), "appearance_mapping": (8, 16, 16)}
)
_OPTIONAL_LOSSES = {"contrast": "contrast_weight", "spectral": "spectral_weight"}


def _fit_micro_batch(hp: PaperHyperparameters, conditions: Conditions) -> Adapted[PaperHyperparameters]:
    """Set the micro-batch to what each of the paper's GPUs held at this size, or without CUDA to what fits a laptop."""
    resolution = unchanged(hp, conditions).resolution
    if conditions.placement.device.type == "cuda":
        micro_batch = 4 if resolution > 512 else 8
    else:
        micro_batch = 2 if resolution > 256 else 4  # at 256 px one picture takes gigabytes
    return Adapted(resolution, hp.model_copy(update={"micro_batch": micro_batch}))


def _scale_r1(hp: PaperHyperparameters, conditions: Conditions) -> Adapted[PaperHyperparameters]:
    """Scale R1's weight, which is the paper's at 256 px, in proportion to the number of pixels."""
    resolution = unchanged(hp, conditions).resolution
    return Adapted(resolution, hp.model_copy(update={"r1_weight": hp.r1_weight * (resolution / 256) ** 2}))


_PAPER_256 = Preset(
    # Below 256 px the network drops its first levels instead of its last, as in the authors' code.
    networks=lcgan_networks(_PAPER_NETWORK, least_depth=7),
    hyperparameters=PaperHyperparameters(grouped=True),
    resolution=256,
    # The paper's smallest set, which it does not augment, has 15,000 pictures.
    augmentation=Augmentation(default_below=10_000, adapts_over=500_000),
    later_stages={"transformer": "paper", "encoder": "quick"},
    optional_losses=_OPTIONAL_LOSSES,
    schedules={
        "ffhq": Schedule(900_000, {"freeze_from": 500_000}),
        "celeba-hq": Schedule(700_000, {"freeze_from": 300_000}),
        "afhq": Schedule(450_000, {"freeze_from": 150_000}),
    },
    saves=SaveSchedule(seconds=600, validate_every=1),
    adapt=_fit_micro_batch,
)
_SCRATCH = Preset(
    networks=lcgan_networks(_NARROW_NETWORK),
    hyperparameters=PaperHyperparameters(
        lr=0.01,
        soap=True,
        mapping_lr_multiplier=30.0,
        head_lr_multiplier=100.0,
        batch=16,
        grouped=True,
        embedding_width=64,
        spectral_weight=2e-3,
        ema_decay=0.995,
        ema_from=200,
    ),
    resolution=32,
    budget=Budget(steps=6_000),
    augmentation=Augmentation(default_below=1_000, adapts_over=20_000),
    later_stages={"transformer": "quick", "encoder": "quick"},
    optional_losses=_OPTIONAL_LOSSES,
    adapt=_scale_r1,
)
_DEBUG = Preset(
    networks=lcgan_networks(_TINY_NETWORK),
    hyperparameters=PaperHyperparameters(
        batch=8,
        micro_batch=4,
        grouped=True,
        embedding_width=8,
        ema_decay=0.9,
        ema_from=10,
        freeze_from=80,
        freeze_down_to=32,
    ),
    resolution=32,
    budget=Budget(steps=100),
    augmentation=Augmentation(default_below=0, adapts_over=400),
    later_stages={"transformer": "debug", "encoder": "debug"},
    optional_losses=_OPTIONAL_LOSSES,
    saves=SaveSchedule(steps=10, validate_every=5),
)

PAPER = Recipe(
    name="paper",
    hyperparameters=PaperHyperparameters,
    objective=PaperObjective,
    presets={
        "paper-256": _PAPER_256,
        "paper-512": replace(_PAPER_256, resolution=512),
        "paper-1024": replace(
            _PAPER_256, resolution=1024, hyperparameters=PaperHyperparameters(grouped=True, lr=0.001)
        ),
        "scratch": _SCRATCH,
        "debug": _DEBUG,
    },
    can_compile=True,
)

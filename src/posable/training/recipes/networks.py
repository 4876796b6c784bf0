"""Helpers that turn the configuration of a preset's largest generator into its `Networks` at every resolution."""

from pydantic import BaseModel

from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.lcgan.generator import LCGAN
from posable.training.recipes.spec import Networks


def cut_to(largest: BaseModel, resolution: int, least_depth: int = 0) -> BaseModel:
    """Return a configuration with as many `widths` as the resolution needs, one for each size from 4 px on.

    The last widths are dropped until `least_depth` remain, and after that the first.
    """
    levels = resolution.bit_length() - 2
    last = max(levels, least_depth)
    return largest.model_copy(update={"widths": dict(largest)["widths"][last - levels : last]})


def lcgan_networks(largest: LCGANConfig, least_depth: int = 0) -> Networks:
    """Return LC-GANs of every resolution. They can go on from any LC-GAN with the same blocks, and enlarge it."""

    can_reshape = largest.blocks == "compact"  # the paper's discriminator is square
    constants = {shape for side in range(1, 5) for shape in ((side, 4), (4, side))} if can_reshape else {(4, 4)}

    def reshape(config: LCGANConfig, quarters: tuple[int, int]) -> LCGANConfig:
        return config.model_copy(update={"constant": quarters[::-1]})

    def config_at(resolution: int) -> BaseModel:
        return cut_to(largest, resolution, least_depth)

    def grow(config: LCGANConfig, resolution: int) -> LCGANConfig | None:
        if config.blocks != largest.blocks or config.constant not in constants:
            return None
        widths = config.widths + dict(config_at(resolution))["widths"][len(config.widths) :]
        # A stored centre of truncation would go stale during training.
        return config.model_copy(update={"widths": widths, "pose_size": largest.pose_size, "stored_centre": False})

    return Networks(LCGAN.family, config_at, grow, reshape if can_reshape else None)

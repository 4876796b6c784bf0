"""The generator families that a model file can name, each built from its stored configuration."""

from collections.abc import Callable, Mapping

from posable.core.generator import Generator
from posable.models.lcgan.config import LCGANConfig
from posable.models.lcgan.generator import LCGAN

FAMILIES: dict[str, Callable[[Mapping[str, object]], Generator]] = {
    LCGAN.family: lambda config: LCGAN(LCGANConfig.model_validate(config)),
}

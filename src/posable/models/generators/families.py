"""The generator families that a model file can name, each built from its stored configuration."""

from collections.abc import Callable, Mapping

from posable.core.generator import Generator
from posable.models.generators.eigengan import EigenGAN, EigenGANConfig
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.lcgan.generator import LCGAN
from posable.models.generators.stylegan.config import StyleGAN2Config, StyleGAN3Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.models.generators.stylegan.stylegan3 import StyleGAN3

FAMILIES: dict[str, Callable[[Mapping[str, object]], Generator]] = {
    EigenGAN.family: lambda config: EigenGAN(EigenGANConfig.model_validate(config)),
    LCGAN.family: lambda config: LCGAN(LCGANConfig.model_validate(config)),
    StyleGAN2.family: lambda config: StyleGAN2(StyleGAN2Config.model_validate(config)),
    StyleGAN3.family: lambda config: StyleGAN3(StyleGAN3Config.model_validate(config)),
}

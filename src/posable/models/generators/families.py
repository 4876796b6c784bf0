"""The registry of generator families, by the names that model files give them."""

from typing import Any, Protocol, TypeVar

from pydantic import BaseModel

from posable.core.generator import Generator
from posable.models.generators.eigengan import EigenGAN
from posable.models.generators.lcgan.generator import LCGAN
from posable.models.generators.stylegan.mobile import MobileStyleGAN
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.models.generators.stylegan.stylegan3 import StyleGAN3


class Family(Protocol):
    """A subclass of `Generator` that is built from an instance of its `config_type`."""

    @property
    def family(self) -> str: ...

    @property
    def config_type(self) -> type[BaseModel]: ...

    def __call__(self, config: Any) -> Generator: ...


FamilyT = TypeVar("FamilyT", bound=Family)

_BUILT_IN: tuple[Family, ...] = (EigenGAN, LCGAN, MobileStyleGAN, StyleGAN2, StyleGAN3)
FAMILIES: dict[str, Family] = {family.family: family for family in _BUILT_IN}


def register_family(family: FamilyT) -> FamilyT:
    """Add a family that is defined outside this package, so that its model files open. Use it as a class decorator."""
    if FAMILIES.setdefault(family.family, family) is not family:
        raise ValueError(f"Another generator family is named {family.family!r} already.")
    return family

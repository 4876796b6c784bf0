"""How stored work names the model that it was made on."""

from typing import Self

from pydantic import BaseModel

from posable.core.identity import convolution_digest, identity_of
from posable.core.model import Model


class ModelReference(BaseModel, frozen=True):
    """The hashes of core/identity.py, and a name for people. Version 1 sessions have only `convolutions`."""

    name: str = ""
    picture: str = ""
    seeds: str = ""
    convolutions: str = ""

    @classmethod
    def to(cls, model: Model, name: str = "") -> Self:
        """Return a reference with every hash, which can be matched against one of any version."""
        picture, seeds = identity_of(model.generator)
        return cls(name=name, picture=picture, seeds=seeds, convolutions=convolution_digest(model.generator))

    def is_drawn_by(self, other: "ModelReference") -> bool:
        """Return whether the other model draws the same picture from every latent."""
        return self.picture == other.picture if self.picture else self.convolutions == other.convolutions

    def __str__(self) -> str:
        return f"{self.name or 'a model'} (hash {(self.picture or self.convolutions)[:12]})"

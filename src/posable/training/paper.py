"""LC-GAN's own objective (sections 3 and 4): adversarial from scratch, with no pretrained network."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from posable.core.devices import Placement
from posable.data.augment import change_perspective, erase_or_jitter
from posable.models.discriminator import Discriminator
from posable.models.lcgan.generator import LCGAN
from posable.training import losses
from posable.training.objective import Draw, GeneratorObjective, Step


class PaperRecipe(BaseModel, frozen=True, extra="forbid"):
    objective: Literal["paper"] = "paper"
    rate: float = 0.002
    batch: int = 32
    part: int = 8  # pictures at a time, as on each of the paper's cards; gradients add up over the batch
    embedding_width: int = 256
    contrast_weight: float = 0.5
    spectral_weight: float = 1e-7
    r1_weight: float = 10.0
    r1_every: int = 8
    average_decay: float = 0.9999
    average_from: int = 5_000
    freeze_from: int = 500_000
    freeze_down_to: int = 64


class PaperObjective(GeneratorObjective):
    def __init__(self, generator: LCGAN, recipe: PaperRecipe, placement: Placement, draw: Draw) -> None:
        super().__init__(generator, draw)
        self.recipe, self.dtype = recipe, placement.dtype
        self.discriminator = placement.take(Discriminator(generator.config.widths, recipe.embedding_width))
        self.companions = nn.ModuleDict({"discriminator": self.discriminator})
        self.optimizers = {
            name: torch.optim.Adam(network.parameters(), recipe.rate, betas=(0.0, 0.99), fused=True)
            for name, network in (("generator", generator), ("discriminator", self.discriminator))
        }

    def advance(self, step: Step) -> dict[str, Tensor]:
        recipe = self.recipe
        self.discriminator.requires_grad_(True)
        if step.number >= recipe.freeze_from:  # FreezeD
            for parameter in self.discriminator.early_parameters(recipe.freeze_down_to):
                parameter.requires_grad_(False)
        report = self._descend("discriminator", self._discriminator_terms, step)
        self.discriminator.requires_grad_(False)
        report |= self._descend("generator", self._generator_terms, step)
        self.update_average(recipe.average_decay if step.number >= recipe.average_from else 0.0)
        return report

    def _discriminator_terms(self, step: Step) -> Iterable[tuple[str, Tensor]]:
        recipe, discriminator = self.recipe, self.discriminator
        with torch.no_grad():
            fake = self.generator.synthesize(self.generator.map(self.normal(step, recipe.part)))
        with_r1 = step.number % recipe.r1_every == 1
        real = self.real(step, recipe.part).requires_grad_(with_r1)
        trunk = self._trunk(real)
        real_logits = discriminator.logits(trunk)
        yield "discriminator", losses.discriminator_adversarial(real_logits, discriminator.logits(self._trunk(fake)))
        if with_r1:
            # Halved and not made up for the skipped steps: the paper's models were trained that way.
            yield "r1", recipe.r1_weight / 2 * losses.r1(real_logits, real)
        if _is_regularised(step):
            changed = torch.cat([change_perspective(real, step.random), erase_or_jitter(real, step.random)])
            embeddings = discriminator.projections(torch.cat([trunk, self._trunk(changed)]))
            yield "head_contrast", recipe.contrast_weight * losses.separation(*embeddings.thirds())

    def _generator_terms(self, step: Step) -> Iterable[tuple[str, Tensor]]:
        recipe, generator = self.recipe, self.generator
        z = self.normal(step, recipe.part)
        if _is_regularised(step):
            fresh = self.normal(step, recipe.part)
            is_geometry = torch.arange(generator.z_dim, device=z.device) < generator.geometry_dim
            z = torch.cat([z, torch.where(is_geometry, fresh, z), torch.where(is_geometry, z, fresh)])
        trunk = self._trunk(generator.synthesize(generator.map(z)))
        yield "generator", losses.generator_adversarial(self.discriminator.logits(trunk[: recipe.part]))
        if _is_regularised(step):
            embeddings = self.discriminator.projections(trunk)
            yield "contrast", recipe.contrast_weight * losses.separation(*embeddings.thirds())
            yield "spectral", recipe.spectral_weight * losses.spectral(generator)

    def _descend(
        self, player: str, terms_of: Callable[[Step], Iterable[tuple[str, Tensor]]], step: Step
    ) -> dict[str, Tensor]:
        parts = self.recipe.batch // self.recipe.part
        report: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        self.optimizers[player].zero_grad()
        for _ in range(parts):
            terms = dict(terms_of(step))
            (torch.stack([*terms.values()]).sum() / parts).backward()
            for name, term in terms.items():
                report[name] = report[name] + term.detach() / parts
        self.optimizers[player].step()
        return dict(report)

    def _trunk(self, pictures: Tensor) -> Tensor:
        return self.discriminator.trunk(pictures.to(self.dtype, memory_format=torch.channels_last))


def _is_regularised(step: Step) -> bool:
    """Lazy regularisation: the contrastive and spectral terms apply on every other step."""
    return step.number % 2 == 0

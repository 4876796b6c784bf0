"""LC-GAN's own objective (sections 3 and 4): adversarial from scratch, with no pretrained network."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.data.adaptive import Adaptive, Changes
from posable.data.augment import change_perspective, erase_or_jitter
from posable.models.discriminators.lcgan import Discriminator
from posable.models.generators.lcgan.generator import LCGAN
from posable.training import losses, ranks
from posable.training.objective import Draw, GeneratorObjective, Losses, Step

_CPU_VALUES_AT_ONCE = 1 << 22  # in the largest feature map of a pass

Network = Callable[[Tensor], Tensor]
Terms = Iterable[tuple[str, Tensor]]


class PaperRecipe(BaseModel, frozen=True, extra="forbid"):
    objective: Literal["paper"] = "paper"
    rate: float = 0.002
    batch: int = 32  # over all ranks
    part: int = 8  # pictures that share a minibatch deviation, as on each of the paper's cards
    grouped: bool = False  # equation 6 on groups of 2 by 2 codes, instead of on two more pictures for each code
    augment_over: int | None = None  # if set, adaptive augmentation, which takes so many pictures to adapt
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
    """Each part of a batch has its own random numbers, so the gradient is the same however parts are shared out."""

    generator: LCGAN

    def __init__(self, generator: LCGAN, recipe: PaperRecipe, placement: Placement, draw: Draw) -> None:
        super().__init__(generator, draw)
        self.recipe, self.dtype = recipe, placement.dtype
        self.discriminator = placement.take(Discriminator(generator.config.widths, recipe.embedding_width))
        self.companions = nn.ModuleDict({"discriminator": self.discriminator})
        self.optimizers = {
            name: torch.optim.Adam(network.parameters(), recipe.rate, betas=(0.0, 0.99), fused=True)
            for name, network in (("generator", generator), ("discriminator", self.discriminator))
        }
        self.augmentation = Adaptive(recipe.augment_over) if recipe.augment_over else None
        self._synthesize: Network = generator.synthesize
        self._trunk: Network = self.discriminator.trunk
        self._share, left_over = divmod(recipe.batch, ranks.count())
        if left_over or self._share < 2:
            fitting = [count for count in range(1, recipe.batch // 2 + 1) if recipe.batch % count == 0]
            raise PosableError(
                f"A batch of {recipe.batch} cannot be shared by {ranks.count()} ranks. Start one of {fitting}."
            )
        # Only CUDA says when it is out of memory. Elsewhere, large pictures go a part at a time.
        values = self._share * generator.resolution**2 * generator.config.widths[-1]
        if placement.device.type != "cuda" and values > _CPU_VALUES_AT_ONCE:
            self.passes = self._share // math.gcd(self._share, recipe.part)

    def compile(self) -> None:
        """Fuse the operations between the convolutions. The first steps then take minutes."""
        self._synthesize, self._trunk = (torch.compile(each, dynamic=False) for each in (self._synthesize, self._trunk))

    def advance(self, step: Step) -> dict[str, Tensor]:
        recipe = self.recipe
        self.discriminator.requires_grad_(True)
        if step.number >= recipe.freeze_from:  # FreezeD
            for parameter in self.discriminator.early_parameters(recipe.freeze_down_to):
                parameter.requires_grad_(False)
        report = self._turn("discriminator", self._discriminator_terms, step)
        self.discriminator.requires_grad_(False)
        report |= self._turn("generator", self._generator_terms, step)
        self.update_average(recipe.average_decay if step.number >= recipe.average_from else 0.0)
        self.adapt_augmentation(report, recipe.batch)
        return report

    def _discriminator_terms(self, parts: Sequence[Step], size: int) -> Terms:
        recipe, count, step = self.recipe, len(parts) * size, parts[0]
        with torch.no_grad():
            fake = self._augmented(self._draw_fakes(torch.cat([self.normal(part, size) for part in parts])), parts)
        with_r1 = step.number % recipe.r1_every == 1
        real = torch.cat([self.real(part, size) for part in parts]).requires_grad_(with_r1)
        shown = [self._augmented(real, parts)]
        if _is_regularised(step):
            for change in (change_perspective, erase_or_jitter):
                shown += [change(each, part.random) for each, part in zip(shown[0].split(size), parts, strict=True)]
        # One pass serves real and fake, except that R1 would differentiate the fakes twice for nothing.
        passes = [shown, [fake]] if with_r1 else [[*shown, fake]]
        trunk = self.discriminator.trunk if with_r1 else self._trunk  # compiled code has no second derivative
        trunks = [trunk(self._as_input(torch.cat(pictures))) for pictures in passes]
        real_logits, fake_logits = (
            self.discriminator.logits(x, size) for x in (trunks[0][:count], trunks[-1][-count:])
        )
        yield "discriminator", losses.discriminator_adversarial(real_logits, fake_logits)
        yield "real_sign", real_logits.detach().sign().mean()
        if with_r1:
            # Halved and not made up for the skipped steps: the paper's models were trained that way.
            yield "r1", recipe.r1_weight / 2 * losses.r1(real_logits, real)
        if _is_regularised(step):
            embeddings = self.discriminator.projections(trunks[0][: 3 * count])
            yield "head_contrast", recipe.contrast_weight * losses.separation(*embeddings.thirds())

    def _generator_terms(self, parts: Sequence[Step], size: int) -> Terms:
        recipe, generator, regularised = self.recipe, self.generator, _is_regularised(parts[0])
        z = torch.cat([self.normal(part, size) for part in parts])
        # Pictures that equation 6 compares are augmented alike.
        like, count, grouped = torch.arange(len(z)), len(z), recipe.grouped and size % 4 == 0
        if regularised and grouped:
            z, like = self.in_groups(z), like & ~3
        elif regularised:
            fresh = torch.cat([self.normal(part, size) for part in parts])
            is_geometry = torch.arange(generator.z_dim, device=z.device) < generator.geometry_dim
            z = torch.cat([z, torch.where(is_geometry, fresh, z), torch.where(is_geometry, z, fresh)])
            like = like.repeat(3)
        trunk = self._trunk(self._as_input(self._augmented(self._draw_fakes(z), parts, like)))
        yield "generator", losses.generator_adversarial(self.discriminator.logits(trunk[:count], size))
        if regularised:
            embeddings = self.discriminator.projections(trunk)
            compared = embeddings.in_groups() if grouped else embeddings.thirds()
            yield "contrast", recipe.contrast_weight * losses.separation(*compared)
            yield "spectral", recipe.spectral_weight * losses.spectral(generator)

    def _turn(self, player: str, terms_of: Callable[[Sequence[Step], int], Terms], step: Step) -> dict[str, Tensor]:
        def one_pass(number: int) -> Losses:
            at_once = self._share // self.passes
            first, size = ranks.index() * self._share + number * at_once, math.gcd(at_once, self.recipe.part)
            parts = [step.part(player == "generator", start) for start in range(first, first + at_once, size)]
            terms = dict(terms_of(parts, size))
            total = torch.stack([term for term in terms.values() if term.requires_grad]).sum()
            return Losses({self.optimizers[player]: total}, terms)

        return self.descend(one_pass, pieces=self._share // 2)

    def _augmented(self, pictures: Tensor, parts: Sequence[Step], like: Tensor | None = None) -> Tensor:
        if self.augmentation is None:
            return pictures
        size = math.gcd(self._share // self.passes, self.recipe.part)
        changes = Changes.joined([self.augmentation.draw(size, part.random) for part in parts])
        return (changes if like is None else changes.take(like)).apply(pictures)

    def _draw_fakes(self, z: Tensor) -> Tensor:
        return self._synthesize(self.generator.map(z))

    def _as_input(self, pictures: Tensor) -> Tensor:
        return pictures.to(self.dtype, memory_format=torch.channels_last)


def _is_regularised(step: Step) -> bool:
    """Lazy regularisation: the contrastive and spectral terms apply on every other step."""
    return step.number % 2 == 0

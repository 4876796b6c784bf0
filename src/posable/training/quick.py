"""The default objective: learn to rebuild the pictures, then add a discriminator on frozen features.

It keeps the paper's equations 1, 6 and 7. See docs/lc-gan.md for the reasons behind it.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.generator import Generator
from posable.core.terminal import progress_bar
from posable.data.adaptive import Adaptive
from posable.data.augment import change_perspective, nudge, random_shift, recolour
from posable.models.discriminators.projected import ProjectedDiscriminator
from posable.models.encoder.warm_start import CODER_SIZE, THUMBNAIL_SOURCE_SIZE, WarmStartEncoder, describe
from posable.models.generators.lcgan.blocks import COMPACT_FIRST_PICTURE
from posable.models.generators.lcgan.generator import LCGAN
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.perception.resnet import ResNetFeatures, feature_distance
from posable.training import losses, ranks
from posable.training.objective import Draw, GeneratorObjective, Losses, Step

# Shares of the generator's rate, by a word in a weight's name. A StyleGAN's mapping is slowed a hundredfold already,
# and its painters, which all add up, would make the colours swing.
_RATE_SHARES = {"lcgan": {"geometry": 0.05, "appearance": 0.05}, "stylegan2": {"mapping": 5.0, "painter": 0.3}}
_LEAST_AT_ONCE = 8  # half of them make one group of 2 by 2 codes
_HEAD_PICTURES = 6  # real pictures for equation 1
_COMPONENT_PICTURES = 4096  # the most that the appearance code is fitted on


class QuickRecipe(BaseModel, frozen=True, extra="forbid"):
    objective: Literal["quick"] = "quick"
    warm_until: float = 0.4  # the share of the budget for reconstruction alone, on small pictures
    batch: int = 16  # on each rank
    augment_over: int | None = None  # if set, adaptive augmentation, which takes so many pictures to adapt
    warm_rate: float = 0.016
    rate: float = 0.003
    style_share: float = 1.0  # of those two rates, for the layers that turn a latent row into a style
    coder_rate: float = 4e-4
    critic_rate: float = 2e-4
    projection_rate: float = 5e-3
    pixel_weight: float = 3.0
    feature_weights: tuple[float, float, float] = (4.0, 2.0, 1.0)
    redundancy_weight: float = 0.01
    adversarial_weight: float = 0.1
    # At the paper's temperature the gradient is steep: at 0.02 it rivals the other losses' and tears faces.
    contrast_weight: float = 0.004
    spectral_weight: float = 1e-3
    # What equation 6 asks for, measured directly: a new look moves nothing, and a new pose keeps the colours.
    slip_weight: float = 0.0
    tint_weight: float = 0.0
    # Early targets are moved, and so is the appearance code's thumbnail, so that only geometry knows the layout.
    target_nudge: float = 0.6
    thumbnail_nudge: float = 0.7
    # Over the second half of the budget, these two fall to the given share.
    final_rate: float = 0.25
    final_reconstruction: float = 0.33


class Seen(NamedTuple):
    pictures: Tensor
    features: list[Tensor]

    def first(self, count: int) -> "Seen":
        return Seen(self.pictures[:count], [layer[:count] for layer in self.features])


class QuickObjective(GeneratorObjective):
    def __init__(self, generator: Generator, recipe: QuickRecipe, placement: Placement, draw: Draw) -> None:
        super().__init__(generator, draw)
        self.recipe, self.placement, self.warming = recipe, placement, True
        self.resnet = ResNetFeatures(placement)
        learned = generator.geometry_dim or generator.z_dim // 3  # a StyleGAN's z has no parts of its own
        self.coder = placement.take(WarmStartEncoder(self.resnet.widths, learned, generator.z_dim - learned))
        self.critic = placement.take(ProjectedDiscriminator(self.resnet.widths))
        self.companions = nn.ModuleDict({"coder": self.coder, "critic": self.critic})
        self.augmentation = Adaptive(recipe.augment_over) if recipe.augment_over else None
        shares = {name: _rate_share(generator, recipe, name) for name, _ in generator.named_parameters()}
        self._shares = list(dict.fromkeys(shares.values()))
        groups = [[generator.get_parameter(name) for name in shares if shares[name] == each] for each in self._shares]
        groups.append([*self.coder.parameters()])
        embedders = [*self.critic.squeeze.parameters(), *self.critic.projections.parameters()]
        self.optimizers = {
            "generator": torch.optim.Adam([{"params": group} for group in groups], fused=True),
            "critic": torch.optim.Adam(self.critic.heads.parameters(), recipe.critic_rate, (0.5, 0.99), fused=True),
            "projections": torch.optim.Adam(embedders, recipe.projection_rate, (0.5, 0.99), fused=True),
        }

    @torch.no_grad()
    def prepare(self, step: Step, picture_count: int, *, continuing: bool) -> None:
        """Fit the appearance code to these pictures, and start each mapping with its strongest axis first."""
        wanted, batch = min(_COMPONENT_PICTURES, 16 * picture_count), self.recipe.batch
        described = []
        with progress_bar("fitting the appearance code", wanted) as advance:
            for _ in range(0, wanted, batch):
                real = _resized(self.real(step, batch), CODER_SIZE)
                described.append(describe(self._thumbnails(real, step), self.resnet(real)))
                advance(batch)
        descriptions = torch.cat(described)
        if not continuing:
            self._start_generator(self.coder.choose_components(descriptions))
        self.coder.whiten(descriptions)

    def _start_generator(self, deviations: Tensor) -> None:
        generator = self.generator
        falling = torch.arange(3, 3 + generator.z_dim - len(deviations)).rsqrt()
        geometry, appearance = (
            (lengths / lengths.square().mean().sqrt()).to(generator.device) for lengths in (falling, deviations**0.7)
        )
        if isinstance(generator, LCGAN):
            generator.geometry.lengths.copy_(geometry)
            generator.appearance.lengths.copy_(appearance)
        elif isinstance(generator, StyleGAN2):
            generator.mapping.start_plain(torch.cat([geometry, appearance]))
            # Its painters add up. Those that the warm start does not train must add nothing until it ends.
            for stage, block in zip(generator.stages, generator.blocks, strict=True):
                block.get_parameter("painter.weight").mul_(0.1 * (stage.size <= COMPACT_FIRST_PICTURE))

    def advance(self, step: Step) -> dict[str, Tensor]:
        # A larger budget on resuming lowers the progress, which must not bring the warm start back.
        self.warming = self.warming and step.progress < self.recipe.warm_until
        self._set_rates(step)
        report = self.descend(lambda _: self._losses(step), pieces=max(1, self.recipe.batch // _LEAST_AT_ONCE))
        ranks.average([self.coder.correlation])
        if not self.warming:
            self.adapt_augmentation(report, self.recipe.batch // 2 * ranks.count())
        self.update_average(0.5 ** (1 / min(1 + 0.03 * step.number, 400)))
        return report

    def _losses(self, step: Step) -> Losses:
        """After the warm start, half the batch is rebuilt and half comes from random codes; all of it is fake."""
        recipe, generator, batch = self.recipe, self.generator, self.recipe.batch // self.passes
        rebuilt = batch if self.warming else batch // 2
        regularised = isinstance(generator, LCGAN) and not self.warming and step.number % 2 == 0

        targets, codes, redundancy = self._encode(step, rebuilt)
        random_codes = self.normal(step, batch - rebuilt)
        z = torch.cat([codes, self.in_groups(random_codes) if regularised else random_codes])
        drawn = _picture(generator, z, targets.pictures.shape[-1])
        real, fake = self._see(targets, drawn, step)

        terms, minimised = {"reconstruction": self._reconstruction(fake.first(rebuilt), real)}, {}
        total = step.fade(recipe.final_reconstruction) * terms["reconstruction"]
        total = total + recipe.redundancy_weight * redundancy
        if isinstance(generator, LCGAN) and regularised:
            # Equation 6 with no extra pass, as each picture's positive and negative are in its group.
            terms["contrast"] = losses.separation(*self.critic.embed(fake.features[1][rebuilt:]).in_groups())
            terms["spectral"] = losses.spectral(generator)
            total = total + recipe.contrast_weight * terms["contrast"] + recipe.spectral_weight * terms["spectral"]
            terms["slip"], terms["tint"] = _leaks(fake.features[1][rebuilt:], drawn[rebuilt:])
            total = total + recipe.slip_weight * terms["slip"] + recipe.tint_weight * terms["tint"]
        if not self.warming:
            terms |= self._adversarial(real, fake)
            minimised["critic"] = terms["discriminator"]
            total = total + recipe.adversarial_weight * terms["generator"]
        # The heads are of no use before the warm start ends, and need only its last third to learn.
        if isinstance(generator, LCGAN) and step.number % 4 == 1 and step.progress >= 2 / 3 * recipe.warm_until:
            minimised["projections"] = terms["head_contrast"] = self._head_contrast(real.first(_HEAD_PICTURES), step)
        minimised["generator"] = total
        return Losses({self.optimizers[name]: loss for name, loss in minimised.items()}, terms)

    def _encode(self, step: Step, count: int) -> tuple[Seen, Tensor, Tensor]:
        """Real pictures at the size being trained, with the coder's features of them; their codes; its loss."""
        real = self.real(step, count)
        if self.warming:
            real = _resized(real, min(self.generator.resolution, COMPACT_FIRST_PICTURE))
        thumbnails = self._thumbnails(real, step)
        if self.warming:
            strength = np.interp(step.progress / self.recipe.warm_until, [0.5, 0.9], [self.recipe.target_nudge, 0])
            real = nudge(real, float(strength), step.random)
        features = self.resnet(_resized(real, CODER_SIZE))
        codes, redundancy = self.coder(thumbnails, features, self.normal(step, count))
        return Seen(real, features), codes, redundancy

    def _thumbnails(self, real: Tensor, step: Step) -> Tensor:
        return nudge(_resized(real, THUMBNAIL_SOURCE_SIZE), self.recipe.thumbnail_nudge, step.random)

    def _see(self, real: Seen, fake: Tensor, step: Step) -> tuple[Seen, Seen]:
        """One feature pass serves every loss. A shared shift hides the ResNet's strides from the generator."""
        if self.warming and real.pictures.shape[-1] == CODER_SIZE:
            return real, Seen(fake, self.resnet(fake))
        targets = real.pictures
        if self.augmentation is not None and not self.warming:
            # Pictures that a loss compares are changed alike: a target and its copy, and each group of four.
            changes, rows = self.augmentation.draw(len(fake), step.random), torch.arange(len(fake))
            fake = changes.take(rows.where(rows < len(targets), rows & ~3)).apply(fake)
            targets = changes.take(rows[: len(targets)]).apply(targets)
        shifted, fake = random_shift([targets, fake], step.random)
        return Seen(shifted, self.resnet(shifted)), Seen(fake, self.resnet(fake))

    def _reconstruction(self, fake: Seen, real: Seen) -> Tensor:
        perceived = feature_distance(fake.features, real.features, self.recipe.feature_weights)
        return self.recipe.pixel_weight * F.l1_loss(fake.pictures, real.pictures) + perceived

    def _adversarial(self, real: Seen, fake: Seen) -> dict[str, Tensor]:
        """Equations 5 and 3, averaged over positions and summed over heads."""
        with self.placement.autocast():
            real_logits, fake_logits = self.critic.logits(*real), self.critic.logits(*fake)
        return {
            "generator": torch.stack([*map(losses.generator_adversarial, fake_logits)]).sum(),
            "discriminator": torch.stack([*map(losses.discriminator_adversarial, real_logits, fake_logits)]).sum(),
            "real_sign": torch.stack([logits.detach().sign().mean() for logits in real_logits]).mean(),
        }

    def _head_contrast(self, real: Seen, step: Step) -> Tensor:
        """Equation 1."""
        changed = torch.cat([change_perspective(real.pictures, step.random), recolour(real.pictures, step.random)])
        second_layer = torch.cat([real.features[1], self.resnet(changed, depth=2)[1]])
        return losses.separation(*self.critic.embed(second_layer).thirds())

    def _set_rates(self, step: Step) -> None:
        recipe = self.recipe
        if self.warming:
            rate = float(np.interp(step.progress / recipe.warm_until, [0.6, 1], [recipe.warm_rate, recipe.rate]))
        else:
            rate = recipe.rate * step.fade(recipe.final_rate)
        ramp = min(1, (step.number + 1) / 20)  # Adam's first steps are its largest
        rates = (*(rate * share for share in self._shares), recipe.coder_rate * min(1, rate / recipe.rate))
        for group, group_rate in zip(self.optimizers["generator"].param_groups, rates, strict=True):
            group.update(lr=group_rate * ramp, betas=(0.9 if self.warming else 0.5, 0.99))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"warming": self.warming}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.warming = state["warming"]


def _rate_share(generator: Generator, recipe: QuickRecipe, weight_name: str) -> float:
    shares = _RATE_SHARES.get(generator.family, {}) | {"style": recipe.style_share}
    return next((shares[word] for word in weight_name.split(".") if word in shares), 1.0)


def _picture(generator: Generator, z: Tensor, size: int) -> Tensor:
    """As drawn so far at this size. The warm start trains on a smaller picture than the last."""
    pictures = (picture for _, picture in generator.run(generator.map(z)))
    return _resized(next(picture for picture in pictures if picture is not None and picture.shape[-1] >= size), size)


def _leaks(second_layer: Tensor, pictures: Tensor) -> tuple[Tensor, Tensor]:
    """Within groups of two geometries by two appearances: what each code changes of the other's business."""
    by_geometry = pictures.unflatten(0, (-1, 2, 2)).transpose(0, 1).flatten(1, 2)
    return losses.slip(second_layer[0::2], second_layer[1::2]), losses.tint(*by_geometry)


def _resized(pictures: Tensor, size: int) -> Tensor:
    if pictures.shape[-1] == size:
        return pictures
    return F.interpolate(pictures, size, mode="bicubic", antialias=True).clamp(-1, 1)

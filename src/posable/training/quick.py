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
from posable.data.augment import change_perspective, nudge, random_shift, recolour
from posable.models.coder import CODER_SIZE, THUMBNAIL_SOURCE_SIZE, Coder, describe
from posable.models.feature_critic import FeatureCritic
from posable.models.lcgan.blocks import COMPACT_FIRST_PICTURE
from posable.models.lcgan.generator import LCGAN
from posable.perception.resnet import ResNetFeatures, feature_distance
from posable.training import losses
from posable.training.objective import Draw, GeneratorObjective, Step

_MAPPING_RATE = 0.05  # of the generator's rate
_HEAD_PICTURES = 6  # real pictures for equation 1
_COMPONENT_PICTURES = 4096  # the most that the appearance code is fitted on


class QuickRecipe(BaseModel, frozen=True, extra="forbid"):
    objective: Literal["quick"] = "quick"
    warm_until: float = 0.4  # the share of the budget for reconstruction alone, on small pictures
    batch: int = 16
    warm_rate: float = 0.016
    rate: float = 0.003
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
    def __init__(self, generator: LCGAN, recipe: QuickRecipe, placement: Placement, draw: Draw) -> None:
        super().__init__(generator, draw)
        self.recipe, self.placement, self.warming = recipe, placement, True
        self.resnet = ResNetFeatures(placement)
        appearance_dim = generator.z_dim - generator.geometry_dim
        self.coder = placement.take(Coder(self.resnet.widths, generator.geometry_dim, appearance_dim))
        self.critic = placement.take(FeatureCritic(self.resnet.widths))
        self.companions = nn.ModuleDict({"coder": self.coder, "critic": self.critic})
        groups = [
            [generator.constant, *generator.synthesis.parameters()],
            [*generator.geometry.parameters(), *generator.appearance.parameters()],
            [*self.coder.parameters()],
        ]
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
        batches = (_resized(self.real(step, batch), CODER_SIZE) for _ in range(0, wanted, batch))
        descriptions = torch.cat([describe(self._thumbnails(real, step), self.resnet(real)) for real in batches])
        if not continuing:
            falling = torch.arange(3, 3 + self.generator.geometry_dim).rsqrt()
            measured = self.coder.choose_components(descriptions) ** 0.7
            for mapping, lengths in ((self.generator.geometry, falling), (self.generator.appearance, measured)):
                mapping.lengths.copy_(lengths / lengths.square().mean().sqrt())
        self.coder.whiten(descriptions)

    def advance(self, step: Step) -> dict[str, Tensor]:
        """After the warm start, half the batch is rebuilt and half comes from random codes; all of it is fake."""
        recipe = self.recipe
        # A larger budget on resuming lowers the progress, which must not bring the warm start back.
        self.warming = self.warming and step.progress < recipe.warm_until
        self._set_rates(step)
        rebuilt = recipe.batch if self.warming else recipe.batch // 2
        regularised = not self.warming and step.number % 2 == 0

        targets, codes, redundancy = self._encode(step, rebuilt)
        random_codes = self.normal(step, recipe.batch - rebuilt)
        z = torch.cat([codes, self._in_groups(random_codes) if regularised else random_codes])
        drawn = self.generator.picture(self.generator.map(z), targets.pictures.shape[-1])
        real, fake = self._see(targets, drawn, step)

        terms = {"reconstruction": self._reconstruction(fake.first(rebuilt), real)}
        total = step.fade(recipe.final_reconstruction) * terms["reconstruction"]
        total = total + recipe.redundancy_weight * redundancy
        if regularised:
            terms["contrast"] = self._group_contrast(fake.features[1][rebuilt:])
            terms["spectral"] = losses.spectral(self.generator)
            total = total + recipe.contrast_weight * terms["contrast"] + recipe.spectral_weight * terms["spectral"]
            terms["slip"], terms["tint"] = _leaks(fake.features[1][rebuilt:], drawn[rebuilt:])
            total = total + recipe.slip_weight * terms["slip"] + recipe.tint_weight * terms["tint"]
        if self.warming:
            self._descend(generator=total)
        else:
            terms["generator"], terms["discriminator"] = self._adversarial(real, fake)
            self._descend(
                critic=terms["discriminator"], generator=total + recipe.adversarial_weight * terms["generator"]
            )
        if step.number % 4 == 1:
            terms["head_contrast"] = self._head_contrast(real.first(_HEAD_PICTURES), step)
            self._descend(projections=terms["head_contrast"])
        self.update_average(0.5 ** (1 / min(1 + 0.03 * step.number, 400)))
        return terms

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
        shifted, fake = random_shift([real.pictures, fake], step.random)
        return Seen(shifted, self.resnet(shifted)), Seen(fake, self.resnet(fake))

    def _reconstruction(self, fake: Seen, real: Seen) -> Tensor:
        perceived = feature_distance(fake.features, real.features, self.recipe.feature_weights)
        return self.recipe.pixel_weight * F.l1_loss(fake.pictures, real.pictures) + perceived

    def _adversarial(self, real: Seen, fake: Seen) -> tuple[Tensor, Tensor]:
        """Equations 5 and 3, averaged over positions and summed over heads."""
        with self.placement.autocast():
            real_logits, fake_logits = self.critic.logits(*real), self.critic.logits(*fake)
        return (
            torch.stack([*map(losses.generator_adversarial, fake_logits)]).sum(),
            torch.stack([*map(losses.discriminator_adversarial, real_logits, fake_logits)]).sum(),
        )

    def _head_contrast(self, real: Seen, step: Step) -> Tensor:
        """Equation 1."""
        changed = torch.cat([change_perspective(real.pictures, step.random), recolour(real.pictures, step.random)])
        second_layer = torch.cat([real.features[1], self.resnet(changed, depth=2)[1]])
        return losses.separation(*self.critic.embed(second_layer).thirds())

    def _in_groups(self, z: Tensor) -> Tensor:
        """Two geometries by two appearances: row i ^ 2 differs from row i in geometry, row i ^ 1 in appearance."""
        rows, split = torch.arange(len(z), device=z.device), self.generator.geometry_dim
        return torch.cat([z[rows & ~1, :split], z[rows & ~2, split:]], dim=1)

    def _group_contrast(self, second_layer: Tensor) -> Tensor:
        """Equation 6 with no extra pass, as each picture's positive and negative are in its group."""
        embeddings, rows = self.critic.embed(second_layer), torch.arange(len(second_layer), device=second_layer.device)
        return losses.separation(embeddings, embeddings.take(rows ^ 2), embeddings.take(rows ^ 1))

    def _descend(self, **loss_of: Tensor) -> None:
        """Step each named optimiser on its own loss. They share one forward pass, so all gradients come first."""
        for position, (name, loss) in enumerate(loss_of.items(), 1):
            self.optimizers[name].zero_grad()
            weights = [weight for group in self.optimizers[name].param_groups for weight in group["params"]]
            loss.backward(inputs=weights, retain_graph=position < len(loss_of))
        for name in loss_of:
            self.optimizers[name].step()

    def _set_rates(self, step: Step) -> None:
        recipe = self.recipe
        if self.warming:
            rate = float(np.interp(step.progress / recipe.warm_until, [0.6, 1], [recipe.warm_rate, recipe.rate]))
        else:
            rate = recipe.rate * step.fade(recipe.final_rate)
        ramp = min(1, (step.number + 1) / 20)  # Adam's first steps are its largest
        rates = (rate, rate * _MAPPING_RATE, recipe.coder_rate * min(1, rate / recipe.rate))
        for group, group_rate in zip(self.optimizers["generator"].param_groups, rates, strict=True):
            group.update(lr=group_rate * ramp, betas=(0.9 if self.warming else 0.5, 0.99))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"warming": self.warming}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.warming = state["warming"]


def _leaks(second_layer: Tensor, pictures: Tensor) -> tuple[Tensor, Tensor]:
    """Within groups of two geometries by two appearances: what each code changes of the other's business."""
    by_geometry = pictures.unflatten(0, (-1, 2, 2)).transpose(0, 1).flatten(1, 2)
    return losses.slip(second_layer[0::2], second_layer[1::2]), losses.tint(*by_geometry)


def _resized(pictures: Tensor, size: int) -> Tensor:
    if pictures.shape[-1] == size:
        return pictures
    return F.interpolate(pictures, size, mode="bicubic", antialias=True).clamp(-1, 1)

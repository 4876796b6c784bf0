"""The default objective: learn to rebuild the pictures, then add a discriminator on frozen features.

It keeps the paper's equations 1, 6 and 7. See docs/lc-gan.md for the reasons behind it.
"""

from enum import IntEnum
from typing import Any, Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.data.augment import change_perspective, nudge, recolour
from posable.models.coder import CODER_SIZE, Coder, describe
from posable.models.feature_critic import FeatureCritic
from posable.models.lcgan.blocks import COMPACT_FIRST_PICTURE
from posable.models.lcgan.generator import LCGAN
from posable.perception.resnet import ResNetFeatures
from posable.training import losses
from posable.training.objective import Objective, Step

_MAPPING_RATE = 0.05  # of the generator's rate
_HEAD_PICTURES = 6  # real pictures for equation 1


class QuickRecipe(BaseModel, frozen=True, extra="forbid"):
    objective: Literal["quick"] = "quick"
    # Shares of the budget at which the stages end.
    warm_until: float = 0.4
    small_until: float = 0.5
    batch: int = 16
    shake: bool = False
    target_nudge: float = 0.0
    thumbnail_nudge: float = 0.0
    component_pictures: int = 4096  # how many pictures the appearance code is fitted on
    warm_rate: float = 0.016
    rate: float = 0.004
    coder_rate: float = 4e-4
    critic_rate: float = 2e-4
    pixel_weight: float = 3.0
    feature_weights: tuple[float, ...] = (4.0, 2.0, 1.0)
    adversarial_weight: float = 0.1
    redundancy_weight: float = 0.01
    contrast_weight: float = 0.2
    spectral_weight: float = 1e-3
    # Over the second half of the budget, these two fall to the given share.
    final_rate: float = 0.25
    final_reconstruction: float = 0.33


class Stage(IntEnum):
    WARM = 0  # reconstruction alone, on small pictures
    SMALL = 1  # every loss, on small pictures
    FULL = 2  # every loss, at full size


class QuickObjective(Objective):
    def __init__(self, generator: LCGAN, recipe: QuickRecipe, placement: Placement) -> None:
        super().__init__(generator)
        self.recipe, self.placement, self.stage = recipe, placement, Stage.WARM
        self.resnet = ResNetFeatures(placement, depth=len(recipe.feature_weights))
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
            "projections": torch.optim.Adam(embedders, 5e-3, (0.5, 0.99), fused=True),
        }

    @torch.no_grad()
    def prepare(self, step: Step, *, continuing: bool) -> None:
        """Fit the appearance code to these pictures."""
        count = self.recipe.batch
        batches = (_resized(step.draw(count), CODER_SIZE) for _ in range(-(-self.recipe.component_pictures // count)))
        descriptions = torch.cat(
            [describe(self._thumb(pictures, step), self.resnet(pictures, depth=3)) for pictures in batches]
        )
        if not continuing:
            lengths = self.coder.choose_components(descriptions) ** 0.7
            self.generator.appearance.lengths.copy_(lengths / lengths.square().mean().sqrt())
            falling = torch.arange(3, 3 + self.generator.geometry_dim).rsqrt()
            self.generator.geometry.lengths.copy_(falling / falling.square().mean().sqrt())
        self.coder.whiten(descriptions)

    def advance(self, step: Step) -> dict[str, Tensor]:
        recipe = self.recipe
        # A larger budget on resuming lowers the progress, which must not undo a stage.
        due = Stage((step.progress >= recipe.warm_until) + (step.progress >= recipe.small_until))
        self.stage = max(self.stage, due)
        self._set_rates(step)
        report = self._rebuild_only(step) if self.stage == Stage.WARM else self._all_losses(step)
        self.update_average(0.5 ** (1 / min(1 + 0.03 * step.number, 400)))
        return report

    def _rebuild_only(self, step: Step) -> dict[str, Tensor]:
        real, real_features, z, redundancy = self._encode(step, self.recipe.batch)
        fake = self._draw(z)
        terms = {"reconstruction": self._reconstruction(fake, self.resnet(fake), real, real_features)}
        self._descend(generator=terms["reconstruction"] + self.recipe.redundancy_weight * redundancy)
        terms["redundancy"] = redundancy
        if step.number % 4 == 1:
            terms["head_contrast"] = self._head_contrast(real[:_HEAD_PICTURES], real_features, step)
            self._descend(projections=terms["head_contrast"])
        return terms

    def _all_losses(self, step: Step) -> dict[str, Tensor]:
        """Half the batch is rebuilt and half is drawn from random codes; all of it counts as fake."""
        recipe, half = self.recipe, self.recipe.batch // 2
        regularised = step.number % 2 == 0
        real, real_features, z, redundancy = self._encode(step, half)
        random_z = self.normal(step, half)
        fake = self._draw(torch.cat([z, self._in_groups(random_z) if regularised else random_z]))
        features = self.resnet(fake)
        with self.placement.autocast():
            real_logits, fake_logits = self.critic.logits(real, real_features), self.critic.logits(fake, features)
        terms = {
            "reconstruction": self._reconstruction(fake[:half], [f[:half] for f in features], real, real_features),
            "generator": torch.stack([*map(losses.generator_adversarial, fake_logits)]).sum(),
            "discriminator": torch.stack([*map(losses.discriminator_adversarial, real_logits, fake_logits)]).sum(),
        }
        total = _fade(step, recipe.final_reconstruction) * terms["reconstruction"]
        total = total + recipe.adversarial_weight * terms["generator"] + recipe.redundancy_weight * redundancy
        if regularised:
            with self.placement.autocast():
                embeddings = self.critic.embed(features[1][half:])
            rows = torch.arange(half, device=fake.device)
            terms["contrast"] = losses.separation(embeddings, embeddings.take(rows ^ 2), embeddings.take(rows ^ 1))
            terms["spectral"] = losses.spectral(self.generator)
            total = total + recipe.contrast_weight * terms["contrast"] + recipe.spectral_weight * terms["spectral"]
        self._descend(critic=terms["discriminator"], generator=total)
        if step.number % 4 == 1:
            terms["head_contrast"] = self._head_contrast(real[:_HEAD_PICTURES], real_features, step)
            self._descend(projections=terms["head_contrast"])
        return terms

    def _head_contrast(self, real: Tensor, real_features: list[Tensor], step: Step) -> Tensor:
        changed = torch.cat([change_perspective(real, step.random), recolour(real, step.random)])
        second_layer = torch.cat([real_features[1][: len(real)], self.resnet(changed, depth=2)[1]])
        with self.placement.autocast():
            return losses.separation(*self.critic.embed(second_layer).thirds())

    def _in_groups(self, z: Tensor) -> Tensor:
        """Two geometries by two appearances, so that each picture's positive and negative are in the batch.

        Row i ^ 2 then differs from row i in geometry alone, and row i ^ 1 in appearance alone.
        """
        rows, split = torch.arange(len(z), device=z.device), self.generator.geometry_dim
        return torch.cat([z[rows & ~1, :split], z[rows & ~2, split:]], dim=1)

    def _encode(self, step: Step, count: int) -> tuple[Tensor, list[Tensor], Tensor, Tensor]:
        """Real pictures at the size being trained, their features, and their codes."""
        full = step.draw(count)
        thumb = self._thumb(_resized(full, CODER_SIZE), step)
        if self.stage == Stage.WARM and self.recipe.target_nudge:
            strength = np.interp(step.progress / self.recipe.warm_until, [0.5, 0.9], [self.recipe.target_nudge, 0])
            full = nudge(full, float(strength), step.random)
        real, seen = _resized(full, self._size), _resized(full, CODER_SIZE)
        self._offset = torch.randint(9, (2,), generator=step.random).tolist()
        real = self._shaken(real)
        features = self.resnet(real)
        seen_features = features if self._size == CODER_SIZE and not self.recipe.shake else self.resnet(seen, depth=3)
        return real, features, *self.coder(thumb, seen_features, self.normal(step, count))

    def _thumb(self, pictures: Tensor, step: Step) -> Tensor:
        return nudge(_resized(pictures, 24), self.recipe.thumbnail_nudge, step.random)

    def _draw(self, z: Tensor) -> Tensor:
        return self._shaken(self.generator.picture(self.generator.map(z), self._size))

    def _shaken(self, x: Tensor) -> Tensor:
        if not self.recipe.shake:
            return x
        a, b = self._offset
        return F.pad(x, (4, 4, 4, 4), mode="reflect")[..., a : a + self._size, b : b + self._size].contiguous(memory_format=torch.channels_last)

    def _reconstruction(self, fake: Tensor, features: list[Tensor], real: Tensor, targets: list[Tensor]) -> Tensor:
        perceived = losses.feature_distance(features, targets, self.recipe.feature_weights)
        return self.recipe.pixel_weight * F.l1_loss(fake, real) + perceived

    def _descend(self, **loss_of: Tensor) -> None:
        """Step each named optimiser on its own loss. They share one forward pass, so all gradients come first."""
        for position, (name, loss) in enumerate(loss_of.items(), 1):
            self.optimizers[name].zero_grad()
            weights = [weight for group in self.optimizers[name].param_groups for weight in group["params"]]
            loss.backward(inputs=weights, retain_graph=position < len(loss_of))
        for name in loss_of:
            self.optimizers[name].step()

    def _set_rates(self, step: Step) -> None:
        recipe, warm = self.recipe, self.stage == Stage.WARM
        if warm:
            rate = float(np.interp(step.progress / recipe.warm_until, [0.6, 1], [recipe.warm_rate, recipe.rate]))
        else:
            rate = recipe.rate * _fade(step, recipe.final_rate)
        ramp = min(1, (step.number + 1) / 20)  # Adam's first steps are its largest
        rates = (rate, rate * _MAPPING_RATE, recipe.coder_rate * min(1, rate / recipe.rate))
        for group, group_rate in zip(self.optimizers["generator"].param_groups, rates, strict=True):
            group.update(lr=group_rate * ramp, betas=(0.9 if warm else 0.5, 0.99))

    @property
    def _size(self) -> int:
        resolution = self.generator.resolution
        return resolution if self.stage == Stage.FULL else min(resolution, COMPACT_FIRST_PICTURE)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"stage": int(self.stage)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.stage = Stage(state["stage"])


def _fade(step: Step, final: float) -> float:
    return float(np.interp(step.progress, [0.5, 1], [1, final]))


def _resized(pictures: Tensor, size: int) -> Tensor:
    if pictures.shape[-1] == size:
        return pictures
    return F.interpolate(pictures, size, mode="bicubic", antialias=True).clamp(-1, 1)

"""ReStyle's objective: correct a latent several times, and learn from every pass."""

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.encoder import View
from posable.core.generator import KINDS
from posable.core.model import Model
from posable.data.augment import nudge
from posable.models.encoder.compact import CompactEncoder
from posable.perception.resnet import ResNetFeatures, feature_distance
from posable.training.objective import Draw, Objective, Stateful, Step

_FEATURE_WEIGHTS = (4.0, 2.0, 1.0)
_PIXEL_WEIGHT = 3.0


class EncoderRecipe(BaseModel, frozen=True, extra="forbid"):
    rate: float = 1e-3
    final_rate: float = 0.05  # the share that it falls to, over the second half of the budget
    passes: int = 2
    # Generated pictures come with their latent, which is the cheaper teacher: the generator needs no backward pass.
    generated: int = 12
    # Real ones, if there are any, are compared with what is drawn for them.
    real: int = 4
    real_weight: float = 0.5
    prior_weight: float = 0.3  # keeps their latents near the generator's own


class EncoderObjective(Objective):
    def __init__(self, model: Model, encoder: CompactEncoder, recipe: EncoderRecipe, draw: Draw | None) -> None:
        self.model, self.encoder, self.recipe, self._draw = model, encoder, recipe, draw
        self.optimizer = torch.optim.AdamW(
            encoder.parameters(), recipe.rate, (0.9, 0.98), weight_decay=0.05, fused=True
        )
        generator = model.generator
        self._resnet = ResNetFeatures(Placement(generator.device, generator.compute_dtype))
        self._mean = generator.mean_latent()
        self._average = self._view(self._mean)
        # Each kind of slot weighs the same, and a random latent lies 1 from the average.
        variances = {kind: generator.spread(kind).axes.square().sum(0).mean().clamp(min=1e-12) for kind in KINDS}
        columns = {kind: generator.columns_of(kind) for kind in KINDS}
        self._metric = torch.stack([columns[kind] / (columns[kind].sum() * variances[kind]) for kind in KINDS]).mean(0)

    def parts(self) -> dict[str, Stateful]:
        return {"encoder": self.encoder, "optimizer": self.optimizer}

    def prepare(self) -> None:
        self.encoder.adapt_to(self.model.generator, self._view(self._random_latents(torch.default_generator)))

    def advance(self, step: Step) -> dict[str, Tensor]:
        recipe = self.recipe
        ramp = min(1, (step.number + 1) / 10)  # Adam's first steps are its largest
        self.optimizer.param_groups[0]["lr"] = recipe.rate * ramp * step.fade(recipe.final_rate)
        truth = self._random_latents(step.random)
        wanted, latent, current = self._view(truth), self._mean, self._average
        if self._draw:
            real = nudge(self._draw(recipe.real, step.random), 0.5, step.random)  # a photo is never framed exactly
            real = real.mean(1, keepdim=True) if self.model.generator.channels == 1 else real
            photos, fitted, drawn = self._resnet.view(real, self.encoder.size), self._mean, self._average
        terms: dict[str, Tensor] = {}
        for remaining in reversed(range(recipe.passes)):
            latent = latent.detach() + self.encoder(wanted, current)
            total = terms["latent_error"] = self._distance(latent, truth)
            if self._draw:
                fitted = fitted.detach() + self.encoder(photos, _detached(drawn))
                drawn = self._view(fitted)
                perceived = feature_distance(drawn.features, photos.features, _FEATURE_WEIGHTS)
                terms["reconstruction"] = perceived + _PIXEL_WEIGHT * F.l1_loss(drawn.pictures, photos.pictures)
                prior = recipe.prior_weight * self._distance(fitted, self._mean)
                total = total + recipe.real_weight * (terms["reconstruction"] + prior)
            self.optimizer.zero_grad()
            total.backward()
            self.optimizer.step()
            if remaining:
                current = self._view(latent.detach())
        return terms

    def _random_latents(self, random: torch.Generator) -> Tensor:
        """Geometry and appearance come from separate draws, which they need not in a StyleGAN."""
        generator, count = self.model.generator, self.recipe.generated
        labels = torch.randint(generator.classes, (count,), generator=random) if generator.classes else None
        poses, looks = (self.model.map(z, 1, labels) for z in torch.randn(2, count, generator.z_dim, generator=random))
        return poses.where(generator.columns_of("geometry"), looks)

    def _view(self, latent: Tensor) -> View:
        return self._resnet.view(self.model.synthesize(latent), self.encoder.size)

    def _distance(self, latent: Tensor, other: Tensor) -> Tensor:
        return ((latent - other).square() @ self._metric).mean()


def _detached(view: View) -> View:
    return View(view.pictures.detach(), [layer.detach() for layer in view.features])

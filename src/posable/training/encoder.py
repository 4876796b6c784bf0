"""ReStyle's objective: correct a latent several times, and learn from every pass."""

import math
from typing import NamedTuple

import torch
from PIL import Image
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.encoder import View
from posable.core.generator import KINDS
from posable.core.model import Model
from posable.core.pictures import sheet, to_images
from posable.data.augment import nudge
from posable.models.encoder.compact import CompactEncoder
from posable.perception.resnet import ResNetFeatures, feature_distance
from posable.training.objective import Draw, Losses, Objective, Stateful, Step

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


class Guess(NamedTuple):
    latent: Tensor
    view: View  # of its picture


class EncoderObjective(Objective):
    def __init__(self, model: Model, encoder: CompactEncoder, recipe: EncoderRecipe, draw: Draw | None) -> None:
        self.model, self.encoder, self.recipe, self._draw = model, encoder, recipe, draw
        self.optimizer = torch.optim.AdamW(
            encoder.parameters(), recipe.rate, (0.9, 0.98), weight_decay=0.05, fused=True
        )
        generator = model.generator
        self._resnet = ResNetFeatures(Placement(generator.device, generator.compute_dtype))
        self._mean = generator.mean_latent()
        self._start = Guess(self._mean, self._view(self._mean))
        # Each kind of slot weighs the same, and a random latent lies 1 from the average.
        variances = {kind: generator.latent_stats(kind).axes.square().sum(0).mean().clamp(min=1e-12) for kind in KINDS}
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
        wanted, guess, photos = self._view(truth), self._start, None
        if self._draw:
            real = nudge(self._draw(recipe.real, step.random), 0.5, step.random)  # a photo is never framed exactly
            real = real.mean(1, keepdim=True) if self.model.generator.channels == 1 else real
            photos = self._resnet.view(real, self.encoder.size)
        fit = self._start
        for remaining in reversed(range(recipe.passes)):
            terms, latent, fit = self._correct(Guess(truth, wanted), guess, photos, fit)
            if remaining:
                guess = Guess(latent, self._view(latent))
        return terms

    def _correct(
        self, truth: Guess, guess: Guess, photos: View | None, fit: Guess
    ) -> tuple[dict[str, Tensor], Tensor, Guess]:
        """Learn from one of ReStyle's passes. Returns its losses, the corrected latents, and the photos' new fit."""
        recipe, latents, fits = self.recipe, dict[int, Tensor](), dict[int, Guess]()

        def losses_of(number: int) -> Losses:
            def part(whole: Tensor) -> Tensor:
                return whole.chunk(self.passes)[number] if len(whole) > 1 else whole

            def parts(view: View) -> View:
                return View(part(view.pictures), [*map(part, view.features)])

            latent = part(guess.latent) + self.encoder(parts(truth.view), parts(guess.view))
            total = self._distance(latent, part(truth.latent))
            terms, latents[number] = {"latent_error": total}, latent.detach()
            if photos:
                real = parts(photos)
                fitted = part(fit.latent) + self.encoder(real, parts(fit.view))
                drawn = self._view(fitted)
                perceived = feature_distance(drawn.features, real.features, _FEATURE_WEIGHTS)
                terms["reconstruction"] = perceived + _PIXEL_WEIGHT * F.l1_loss(drawn.pictures, real.pictures)
                prior = recipe.prior_weight * self._distance(fitted, self._mean)
                total = total + recipe.real_weight * (terms["reconstruction"] + prior)
                fits[number] = Guess(fitted.detach(), _detached(drawn))
            return Losses({self.optimizer: total}, terms)

        terms = self.descend(losses_of, pieces=math.gcd(recipe.generated, recipe.real if photos else 0))
        return terms, torch.cat([*latents.values()]), _joined([*fits.values()]) if fits else fit

    @torch.no_grad()
    def trial(self) -> tuple[float, Image.Image]:
        """The latent error on generated pictures that are the same at every save, and a sheet of them."""
        truth = self._random_latents(torch.Generator().manual_seed(1))
        wanted, (latent, current) = self._view(truth), self._start
        for _ in range(self.recipe.passes):
            latent = latent + self.encoder(wanted, current)
            current = self._view(latent)
        shown = to_images(torch.cat([wanted.pictures[:8], current.pictures[:8]]))
        return self._distance(latent, truth).item(), sheet(shown, len(shown) // 2)

    def _random_latents(self, random: torch.Generator) -> Tensor:
        """Geometry and appearance come from separate draws, which they need not in a StyleGAN."""
        generator, count = self.model.generator, self.recipe.generated
        labels = torch.randint(generator.classes, (count,), generator=random) if generator.classes else None
        poses, looks = (self.model.map(z, 1, labels) for z in torch.randn(2, count, generator.z_dim, generator=random))
        return poses.where(generator.columns_of("geometry"), looks)

    def _view(self, latent: Tensor) -> View:
        # A latent that has diverged shows in the losses, from which the loop can go back.
        return self._resnet.view(self.model.synthesize(latent.nan_to_num(0, 0, 0)), self.encoder.size)

    def _distance(self, latent: Tensor, other: Tensor) -> Tensor:
        return ((latent - other).square() @ self._metric).mean()


def _joined(guesses: list[Guess]) -> Guess:
    latents, views = zip(*guesses, strict=True)
    pictures, features = zip(*views, strict=True)
    return Guess(torch.cat(latents), View(torch.cat(pictures), [*map(torch.cat, zip(*features, strict=True))]))


def _detached(view: View) -> View:
    return View(view.pictures.detach(), [layer.detach() for layer in view.features])

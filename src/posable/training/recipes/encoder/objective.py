"""ReStyle's objective: the encoder corrects a latent several times, and learns from every pass."""

import math
from typing import NamedTuple

import torch
from PIL import Image
from pydantic import BaseModel
from torch import Tensor

from posable.core.devices import Placement
from posable.core.encoder import View
from posable.core.generator import KINDS
from posable.core.model import Model
from posable.core.pictures import sheet, to_images
from posable.core.sizes import fitted_size
from posable.data.augment import random_similarity
from posable.models.encoder.compact import CompactEncoder
from posable.perception.reconstruction import reconstruction_loss
from posable.perception.resnet import ResNetFeatures
from posable.training.objective import Losses, Objective, RealSampler, Stateful, Step


class EncoderHyperparameters(BaseModel, frozen=True, extra="forbid"):
    lr: float = 1e-3
    final_lr_fraction: float = 0.05  # the learning rate falls to this over the second half of the budget
    passes: int = 2  # ReStyle's corrections in each step
    # Generated pictures in a batch. They come with their latent, so the generator needs no backward pass.
    generated: int = 12
    # Real pictures in a batch, if there are any. They are compared with their reconstructions.
    real: int = 4
    real_weight: float = 0.5
    prior_weight: float = 0.3  # keeps their latents near the generator's mean


class Estimate(NamedTuple):
    """A batch of latents, with the pictures that they draw and those pictures' features."""

    latent: Tensor
    view: View


class EncoderObjective(Objective):
    """Trains an encoder on the latents of generated pictures, and on the reconstruction of real ones."""

    def __init__(
        self, model: Model, encoder: CompactEncoder, hp: EncoderHyperparameters, sample_real: RealSampler | None
    ) -> None:
        self.model = model
        self.encoder = encoder
        self.hp = hp
        self.optimizer = torch.optim.AdamW(encoder.parameters(), hp.lr, (0.9, 0.98), weight_decay=0.05, fused=True)
        self._sample_real = sample_real
        generator = model.generator
        self._resnet = ResNetFeatures(Placement(generator.device, generator.compute_dtype))
        self._mean = generator.mean_latent()
        self._start = Estimate(self._mean, self._view(self._mean))
        # Each kind of slot weighs the same, and a random latent lies 1 from the mean.
        variances = {kind: generator.latent_stats(kind).axes.square().sum(0).mean().clamp(min=1e-12) for kind in KINDS}
        columns = {kind: generator.columns_of(kind) for kind in KINDS}
        self._metric = torch.stack([columns[kind] / (columns[kind].sum() * variances[kind]) for kind in KINDS]).mean(0)

    def checkpointed(self) -> dict[str, Stateful]:
        return {"encoder": self.encoder, "optimizer": self.optimizer}

    def prepare(self) -> None:
        """Fit the encoder's fixed parts to the generator, from one batch of its pictures."""
        self.encoder.adapt_to(self.model.generator, self._view(self._random_latents(torch.default_generator)))

    def train_step(self, step: Step) -> dict[str, Tensor]:
        hp = self.hp
        warmup = min(1, (step.number + 1) / 10)  # Adam's first steps are its largest
        self.optimizer.param_groups[0]["lr"] = hp.lr * warmup * step.linear_decay(hp.final_lr_fraction)
        latents = self._random_latents(step.random)
        truth = Estimate(latents, self._view(latents))
        photos = None
        if self._sample_real:
            # Moved a little, because a photo is never framed exactly.
            real = random_similarity(self._sample_real(hp.real, step.random), 0.5, step.random)
            real = real.mean(1, keepdim=True) if self.model.generator.channels == 1 else real
            photos = self._resnet.view(real, self.encoder.size)
        estimate = self._start
        photo_estimate = self._start
        for remaining in reversed(range(hp.passes)):
            terms, latents, photo_estimate = self._train_pass(truth, estimate, photos, photo_estimate)
            if remaining:
                estimate = Estimate(latents, self._view(latents))
        return terms

    def _train_pass(
        self, truth: Estimate, estimate: Estimate, photos: View | None, photo_estimate: Estimate
    ) -> tuple[dict[str, Tensor], Tensor, Estimate]:
        """Learn from one of ReStyle's passes. Returns its losses, the corrected latents, and the photos' estimate."""
        hp = self.hp
        latents: dict[int, Tensor] = {}
        photo_estimates: dict[int, Estimate] = {}

        def forward(number: int) -> Losses:
            def chunk(whole: Tensor) -> Tensor:
                return whole.chunk(self.accumulation_steps)[number] if len(whole) > 1 else whole

            def chunk_view(view: View) -> View:
                return View(chunk(view.pictures), [*map(chunk, view.features)])

            latent = chunk(estimate.latent) + self.encoder(chunk_view(truth.view), chunk_view(estimate.view))
            latents[number] = latent.detach()
            total = self._distance(latent, chunk(truth.latent))
            terms = {"latent_error": total}
            if photos:
                real = chunk_view(photos)
                fitted = chunk(photo_estimate.latent) + self.encoder(real, chunk_view(photo_estimate.view))
                drawn = self._view(fitted)
                terms["reconstruction"] = reconstruction_loss(drawn, real)
                prior = hp.prior_weight * self._distance(fitted, self._mean)
                total = total + hp.real_weight * (terms["reconstruction"] + prior)
                photo_estimates[number] = Estimate(fitted.detach(), _detached(drawn))
            return Losses({self.optimizer: total}, terms)

        terms = self.optimize(forward, most_splits=math.gcd(hp.generated, hp.real if photos else 0))
        return terms, torch.cat([*latents.values()]), _joined([*photo_estimates.values()]) if photos else photo_estimate

    @torch.no_grad()
    def validate(self) -> tuple[float, Image.Image]:
        """Return the latent error on generated pictures that are the same at every save, and a sheet of them."""
        truth = self._random_latents(torch.Generator().manual_seed(1))
        wanted = self._view(truth)
        latent, current = self._start
        for _ in range(self.hp.passes):
            latent = latent + self.encoder(wanted, current)
            current = self._view(latent)
        size = fitted_size(self.model.size, self.encoder.size)  # the encoder sees squares
        shown = [each.resize(size) for each in to_images(torch.cat([wanted.pictures[:8], current.pictures[:8]]))]
        return self._distance(latent, truth).item(), sheet(shown, len(shown) // 2)

    def _random_latents(self, random: torch.Generator) -> Tensor:
        """Return a batch of latents whose geometry and appearance come from separate z, as in style mixing."""
        generator = self.model.generator
        count = self.hp.generated
        labels = torch.randint(generator.classes, (count,), generator=random) if generator.classes else None
        poses, looks = (self.model.map(z, 1, labels) for z in torch.randn(2, count, generator.z_dim, generator=random))
        return poses.where(generator.columns_of("geometry"), looks)

    def _view(self, latent: Tensor) -> View:
        # A latent that has diverged must show in the losses, so that the trainer rolls back instead of raising.
        return self._resnet.view(self.model.synthesize(latent.nan_to_num(0, 0, 0)), self.encoder.size)

    def _distance(self, latent: Tensor, other: Tensor) -> Tensor:
        return ((latent - other).square() @ self._metric).mean()


def _joined(estimates: list[Estimate]) -> Estimate:
    latents, views = zip(*estimates, strict=True)
    pictures, features = zip(*views, strict=True)
    return Estimate(torch.cat(latents), View(torch.cat(pictures), [*map(torch.cat, zip(*features, strict=True))]))


def _detached(view: View) -> View:
    return View(view.pictures.detach(), [layer.detach() for layer in view.features])

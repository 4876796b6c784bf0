"""The quick objective: learn to reconstruct the pictures, then add a discriminator on frozen ResNet features.

docs/lc-gan.md gives the reasons.
"""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.encoder import View
from posable.core.generator import Generator, LrGroup
from posable.core.grid import antialiased
from posable.core.soap import SOAP, WeightGroup
from posable.data.augment import random_crop, random_shift, random_similarity
from posable.models.discriminators.projected import ProjectedDiscriminator
from posable.models.generators.lcgan.blocks import COMPACT_FIRST_PICTURE
from posable.models.generators.lcgan.generator import LCGAN
from posable.perception.reconstruction import reconstruction_loss
from posable.perception.resnet import ResNetFeatures
from posable.training import distributed
from posable.training.callbacks.dispatch import task
from posable.training.objective import GeneratorObjective, Losses, RealSampler, Step
from posable.training.recipes import lcgan_equations as equations
from posable.training.recipes.quick.layout import describe_layout
from posable.training.recipes.quick.losses import alignment_loss, color_histogram_loss, gate_loss
from posable.training.recipes.quick.optimizer import BETAS, GeneratorOptimizer
from posable.training.recipes.quick.warm_start import ENCODER_SIZE, THUMBNAIL_SOURCE_SIZE, WarmStartEncoder
from posable.training.recipes.spec import Hyperparameters

WARM_START_SIZE = COMPACT_FIRST_PICTURE

_SMALLEST_PASS = 8  # pictures; half of them make one group of 2 by 2 codes
_FITTED_PICTURES = 4096  # the most that the fixed codes are fitted on
_MIRRORED_PICTURES = 1024  # the most of those whose mirror images are described too
_ALIGNED_PICTURES = 512  # that a trained generator draws, to show what its codes mean

_Judged = tuple[ProjectedDiscriminator, View, View]  # with its real and its fake pictures


class QuickHyperparameters(Hyperparameters, frozen=True):
    """The quick recipe's hyperparameters. The defaults are those of the `quick` preset."""

    warm_until: float = 0.45  # the fraction of the budget for reconstruction alone, on small pictures
    batch: int = 16  # on each rank
    warm_lr: float = 0.016
    lr: float = 0.003
    # Multipliers of those two learning rates, for the groups of `Generator.lr_groups`.
    mapping_lr_multiplier: float = 0.05
    style_lr_multiplier: float = 2.0
    to_rgb_lr_multiplier: float = 1.0
    kernel_lr_multiplier: float = 5.0
    warm_start_encoder_lr: float = 4e-4
    discriminator_lr: float = 1e-3
    ema_rampup: float = 0.03  # the EMA's half-life, as a fraction of the steps so far
    # Each loss is weighed against reconstruction.
    redundancy_weight: float = 0.01
    gate_weight: float = 10.0  # the learned columns of geometry should warp and not draw
    adversarial_weight: float = 0.25
    alignment_weight: float = 3.0  # a new appearance should move nothing
    color_histogram_weight: float = 8.0  # a new geometry should keep the colours
    # Larger pictures than this meet every loss at half their size, and a second discriminator judges a crop of them.
    largest_whole: int = 128
    # Early targets are moved, and so is the appearance code's thumbnail, so that only geometry knows small motions.
    target_nudge: float = 0.3
    thumbnail_nudge: float = 0.7
    # Over the second half of the budget, the learning rate and the weight of reconstruction fall to these fractions.
    final_lr_fraction: float = 0.1
    final_reconstruction_fraction: float = 0.33
    # A reconstruction is nearer to the mean than its picture. So from the budget's middle on, the real pictures' codes
    # shrink from the first scale to the second, and random codes reach beyond them.
    code_scales: tuple[float, float] = (1.0, 1.0)
    # Random styles dampen each demodulated layer, so until they are unlearned, truncation would burn pictures out.
    initial_style_scale: float = 0.25

    @property
    def lr_multipliers(self) -> dict[LrGroup, float]:
        return {
            "mapping": self.mapping_lr_multiplier,
            "style": self.style_lr_multiplier,
            "to_rgb": self.to_rgb_lr_multiplier,
            "kernel": self.kernel_lr_multiplier,
            "plain_kernel": self.kernel_lr_multiplier,
        }


class QuickObjective(GeneratorObjective):
    """Trains the generator, a warm-start encoder and the discriminators, all from one forward pass."""

    def __init__(self, generator: Generator, hp: QuickHyperparameters, placement: Placement, sample_real: RealSampler):
        super().__init__(generator, sample_real, hp.augment_over)
        self.hp = hp
        self.placement = placement
        self.is_warm_start = True
        self.resnet = ResNetFeatures(placement)
        widths = self.resnet.widths
        geometry_dim = generator.geometry_dim or generator.z_dim // 3  # a StyleGAN's z has no parts of its own
        self.encoder = placement.take(WarmStartEncoder(widths, geometry_dim, generator.z_dim - geometry_dim))
        self.discriminator = placement.take(ProjectedDiscriminator(widths))
        self.aux_networks.update({"warm_start": self.encoder, "discriminator": self.discriminator})
        discriminators = nn.ModuleList([self.discriminator])
        self.detail_discriminator = None
        if generator.resolution > hp.largest_whole:
            self.detail_discriminator = placement.take(ProjectedDiscriminator(widths[:1]))
            self.aux_networks["detail_discriminator"] = self.detail_discriminator
            discriminators.append(self.detail_discriminator)
        self._generator_optimizer = GeneratorOptimizer(generator, self.encoder, hp.lr_multipliers)
        self.optimizers = {
            "generator": self._generator_optimizer.optimizer,
            "discriminator": SOAP([WeightGroup(list(discriminators.parameters()), True, hp.discriminator_lr)], BETAS),
        }
        self._synthesize_at = self.compilable(generator.synthesize_at)
        self._features = self.compilable(self.resnet)
        self._has_gates = any(slot.is_gate for slot in generator.slots)

    @property
    def is_prepared(self) -> bool:
        return bool(self.encoder.is_fitted)

    @torch.no_grad()
    def prepare(self, step: Step, picture_count: int, *, is_inherited: bool) -> None:
        """Fit the fixed codes to the pictures, and make them and the generator agree on what each column means."""
        descriptions, mirrored_layouts = self._describe_real(step, min(_FITTED_PICTURES, 16 * picture_count))
        if self.is_prepared:
            self.encoder.calibrate(descriptions, picture_count)
            return
        deviations = self.encoder.fit(descriptions, mirrored_layouts, picture_count)
        self.encoder.calibrate(descriptions, picture_count)
        if is_inherited:
            z = self.sample_z(step, _ALIGNED_PICTURES)
            drawn = (self._draw(batch, self._warm_start_shape).clamp(-1, 1) for batch in z.split(self.hp.batch))
            self.encoder.align(torch.cat([self._encode(each, each, step)[1] for each in drawn]), z)
        else:  # each mapping starts with its strongest axis first
            falling = torch.arange(1, 1 + self.generator.z_dim - len(deviations)).rsqrt()
            geometry, appearance = (
                _with_unit_rms(each).to(self.generator.device) for each in (falling, deviations**0.7)
            )
            self.generator.init_for_warm_start(geometry, appearance, WARM_START_SIZE)
            for weight in self.generator.lr_groups().get("style", ()):
                weight.mul_(self.hp.initial_style_scale if weight.dim() > 1 else 1)

    def inherited_aux_weights(self, weights: dict[str, Tensor], added_stages: int) -> dict[str, Tensor]:
        """Start a network afresh if only this run has it, and drop one that only the earlier run had."""
        return {name: weights.get(name, fresh) for name, fresh in self.aux_networks.state_dict().items()}

    def train_step(self, step: Step) -> dict[str, Tensor]:
        # A larger budget on resuming lowers the progress, which must not bring the warm start back.
        self.is_warm_start = self.is_warm_start and step.progress < self.hp.warm_until
        self._set_learning_rates(step)
        losses = self._warm_start_losses if self.is_warm_start else self._all_losses
        report = self.optimize(lambda _: losses(step), most_splits=max(1, self.hp.batch // _SMALLEST_PASS))
        distributed.all_reduce_mean([self.encoder.correlation])
        if not self.is_warm_start:
            self.adapt_augmentation(report, self.hp.batch // 2 * distributed.world_size())
        half_life = min(1 + self.hp.ema_rampup * step.number, 400)
        self.update_ema(0.5 ** (1 / half_life))
        return report

    def _warm_start_losses(self, step: Step) -> Losses:
        """Reconstruct a whole batch of small pictures."""
        hp = self.hp
        real = _resized(self.sample_real(step, hp.batch // self.accumulation_steps), self._warm_start_shape)
        nudge = float(np.interp(step.progress / hp.warm_until, [0.5, 0.9], [hp.target_nudge, 0]))
        moved = random_similarity(real, nudge, step.random)
        features, codes, redundancy = self._encode(real, moved, step)
        is_as_encoded = moved.shape[2:] == (ENCODER_SIZE, ENCODER_SIZE)
        target = View(moved, features) if is_as_encoded else self._view(moved)
        drawn = self._view(self._draw(codes, moved.shape[2:]))
        total, terms = self._reconstruction_terms(drawn, target, redundancy, step)
        return Losses({self.optimizers["generator"]: total}, terms)

    def _all_losses(self, step: Step) -> Losses:
        """Reconstruct half a batch, and draw the other half from random codes. Both halves count as fake."""
        hp = self.hp
        half = hp.batch // self.accumulation_steps // 2
        is_grouped = step.number % 2 == 0 and bool(hp.alignment_weight or hp.color_histogram_weight)
        real = self.sample_real(step, half)
        _, codes, redundancy = self._encode(real, real, step)
        codes = codes * float(np.interp(step.progress, [0.5, 0.65], hp.code_scales))
        random_codes = self.sample_z(step, half)
        drawn = self._draw(
            torch.cat([codes, self.in_groups(random_codes) if is_grouped else random_codes]), real.shape[2:]
        )
        judged = self._views(self._augmented(real, drawn, step), step)

        _, real_view, fake_view = judged[0]
        total, terms = self._reconstruction_terms(_first(fake_view, half), real_view, redundancy, step)
        terms |= self._adversarial_terms(judged)
        total = total + hp.adversarial_weight * terms["generator"]
        if is_grouped:
            features = fake_view.features[1][half:]
            by_geometry = drawn[half:].unflatten(0, (-1, 2, 2)).transpose(0, 1).flatten(1, 2)
            terms["alignment"] = alignment_loss(features[0::2], features[1::2])
            terms["color_histogram"] = color_histogram_loss(*by_geometry)
            total = total + hp.alignment_weight * terms["alignment"]
            total = total + hp.color_histogram_weight * terms["color_histogram"]
        return Losses(
            {self.optimizers["discriminator"]: terms["discriminator"], self.optimizers["generator"]: total}, terms
        )

    def _reconstruction_terms(
        self, copies: View, real: View, redundancy: Tensor, step: Step
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the weighted sum of the losses that both phases have, and those to log."""
        hp = self.hp
        terms = {"reconstruction": reconstruction_loss(copies, real)}
        total = step.linear_decay(hp.final_reconstruction_fraction) * terms["reconstruction"]
        total = total + hp.redundancy_weight * redundancy
        if self._has_gates:
            terms["gates"] = gate_loss(cast(LCGAN, self.generator), self.encoder.learned_axes)
            total = total + hp.gate_weight * terms["gates"]
        return total, terms

    def _adversarial_terms(self, judged: list[_Judged]) -> dict[str, Tensor]:
        """Return equations 5 and 3, averaged over positions and summed over the discriminators' heads."""
        with self.placement.autocast():
            heads = [
                logits.split([len(real.pictures), len(fake.pictures)])
                for discriminator, real, fake in judged
                # One pass for both halves the launches.
                for logits in discriminator.logits([*map(torch.cat, zip(real.features, fake.features, strict=True))])
            ]
        real_logits, fake_logits = zip(*heads, strict=True)
        return {
            "generator": torch.stack([*map(equations.generator_loss, fake_logits)]).sum(),
            "discriminator": torch.stack([*map(equations.discriminator_loss, real_logits, fake_logits)]).sum(),
            "real_sign": torch.stack([logits.detach().sign().mean() for logits in real_logits]).mean(),
        }

    def _describe_real(self, step: Step, count: int) -> tuple[Tensor, Tensor]:
        """Describe so many samples of the pictures, and the layouts of the first few's mirror images."""
        descriptions = []
        mirrored_layouts = []
        with task("fitting the codes", count) as advance:
            for done in range(0, count, self.hp.batch):
                real = _resized(self.sample_real(step, self.hp.batch), (ENCODER_SIZE, ENCODER_SIZE))
                thumbnails = self._thumbnails(real, step)
                if done // self.hp.batch % 2:  # the pose coordinates also see moved targets
                    real = random_similarity(real, self.hp.target_nudge, step.random)
                descriptions.append(self.encoder.describe(thumbnails, self.resnet(real)))
                if done < _MIRRORED_PICTURES:
                    mirrored_layouts.append(describe_layout(self.resnet(real.flip(3))))
                advance(self.hp.batch)
        return torch.cat(descriptions), torch.cat(mirrored_layouts)

    def _encode(self, real: Tensor, moved: Tensor, step: Step) -> tuple[list[Tensor], Tensor, Tensor]:
        """Return the features that the encoder read of pictures, their codes, and the encoder's own loss."""
        features = self.resnet(_resized(moved, (ENCODER_SIZE, ENCODER_SIZE)))
        codes, redundancy = self.encoder(self._thumbnails(real, step), features, self.sample_z(step, len(real)))
        return features, codes, redundancy

    def _thumbnails(self, real: Tensor, step: Step) -> Tensor:
        small = _resized(real, (THUMBNAIL_SOURCE_SIZE, THUMBNAIL_SOURCE_SIZE))
        return random_similarity(small, self.hp.thumbnail_nudge, step.random)

    def _draw(self, z: Tensor, shape: tuple[int, ...]) -> Tensor:
        return _resized(self._synthesize_at(self.generator.map(z), shape[1]), shape)

    @property
    def _warm_start_shape(self) -> tuple[int, int]:
        height, width = self.generator.shape
        reduction = max(1, max(height, width) // WARM_START_SIZE)
        return height // reduction, width // reduction

    def _augmented(self, real: Tensor, fake: Tensor, step: Step) -> list[Tensor]:
        """Apply adaptive augmentation, if it is on, to the real and the fake pictures."""
        if self.augmentation is None:
            return [real, fake]
        # Pictures that a loss compares are changed alike: a target and its copy, and each group of four.
        changes = self.augmentation.draw(len(fake), step.random)
        rows = torch.arange(len(fake), device=fake.device)
        alike = rows.where(rows < len(real), rows & ~3)
        return [changes.take(rows[: len(real)]).apply(real), changes.take(alike).apply(fake)]

    def _views(self, shown: list[Tensor], step: Step) -> list[_Judged]:
        """Return what each patch discriminator sees of the real and the fake pictures. The first serves every loss."""
        details: list[_Judged] = []
        if self.detail_discriminator:
            crops = random_crop(shown, max(shown[0].shape[2:]) // 2, step.random)
            real, fake = (View(pictures, self.resnet(pictures, depth=1)) for pictures in crops)
            details.append((self.detail_discriminator, real, fake))
            shown = [F.avg_pool2d(pictures, 2) for pictures in shown]
        # One shift for both hides the ResNet's strides from the generator.
        real, fake = map(self._view, random_shift(shown, step.random))
        return [(self.discriminator, real, fake), *details]

    def _view(self, pictures: Tensor) -> View:
        return View(pictures, self._features(pictures))

    def _set_learning_rates(self, step: Step) -> None:
        hp = self.hp
        if self.is_warm_start:
            lr = float(np.interp(step.progress / hp.warm_until, [0.6, 1], [hp.warm_lr, hp.lr]))
        else:
            lr = hp.lr * step.linear_decay(hp.final_lr_fraction)
        warmup = min(1, (self.optimizers["generator"].param_groups[0]["step"] + 2) / 20)  # Adam's first are its largest
        encoder_lr = hp.warm_start_encoder_lr * min(1, lr / hp.lr)
        self._generator_optimizer.set_rates(lr * warmup, encoder_lr * warmup, 0.9 if self.is_warm_start else 0.5)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"is_warm_start": self.is_warm_start}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.is_warm_start = state["is_warm_start"]


def _first(view: View, count: int) -> View:
    return View(view.pictures[:count], [layer[:count] for layer in view.features])


def _with_unit_rms(values: Tensor) -> Tensor:
    return values / values.square().mean().sqrt()


def _resized(pictures: Tensor, shape: tuple[int, ...]) -> Tensor:
    if pictures.shape[2:] == shape:
        return pictures
    if pictures.is_mps:  # it has no gradient for the resize below
        return antialiased(pictures, shape, "bicubic").clamp(-1, 1)
    return F.interpolate(pictures, shape, mode="bicubic", antialias=True).clamp(-1, 1)

"""The quick objective: learn to reconstruct the pictures, then add a discriminator on frozen ResNet features.

For an LC-GAN it keeps the paper's equations 1, 6 and 7. docs/lc-gan.md gives the reasons for the rest.
"""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.encoder import View
from posable.core.generator import Generator, LrGroup
from posable.data.augment import random_crop, random_perspective, random_shift, random_similarity, recolour
from posable.models.discriminators.projected import PatchDiscriminator, ProjectedDiscriminator
from posable.models.encoder.layout import describe_layout
from posable.models.encoder.warm_start import (
    ENCODER_SIZE,
    THUMBNAIL_SOURCE_SIZE,
    ArticulatedEncoder,
    PoseFirstEncoder,
    TurningEncoder,
    WarmStartEncoder,
)
from posable.models.generators.lcgan.blocks import COMPACT_FIRST_PICTURE
from posable.models.generators.lcgan.generator import LCGAN
from posable.perception.reconstruction import FEATURE_WEIGHTS, PIXEL_WEIGHT, reconstruction_loss
from posable.perception.resnet import ResNetFeatures
from posable.training import distributed
from posable.training.callbacks.dispatch import task
from posable.training.objective import GeneratorObjective, Losses, RealSampler, Step
from posable.training.recipes import lcgan_equations as equations
from posable.training.recipes.quick.losses import alignment_loss, color_histogram_loss, gate_loss, texture_loss
from posable.training.recipes.quick.optimizer import GeneratorOptimizer, discriminator_optimizer
from posable.training.recipes.quick.whole_picture import WholePictureCritic
from posable.training.recipes.spec import Hyperparameters

WARM_START_SIZE = COMPACT_FIRST_PICTURE

_DETAIL = "detail_discriminator"
_WHOLE = "whole_discriminator"
_SMALLEST_PASS = 8  # pictures; half of them make one group of 2 by 2 codes
_HEAD_PICTURES = 6  # real pictures for equation 1
_PCA_PICTURES = 4096  # the most that the fixed codes are fitted on
_MIRRORED_PICTURES = 1024  # the most of those whose mirror images are described too

_Judged = tuple[PatchDiscriminator, View, View]  # with its real and its fake pictures


class QuickHyperparameters(Hyperparameters, frozen=True):
    warm_until: float = 0.4  # the fraction of the budget for reconstruction alone, on small pictures
    batch: int = 16  # on each rank
    warm_lr: float = 0.016
    lr: float = 0.003
    # Multipliers of those two learning rates, for the groups of `Generator.lr_groups`.
    mapping_lr_multiplier: float = 1.0
    style_lr_multiplier: float = 1.0
    to_rgb_lr_multiplier: float = 1.0
    kernel_lr_multiplier: float = 1.0
    soap: bool = False  # whether the generator's optimiser is SOAP instead of Adam
    discriminator_soap: bool = False
    ema_rampup: float = 0.03  # the EMA's half-life, as a fraction of the steps so far
    warm_start_encoder_lr: float = 4e-4
    discriminator_lr: float = 2e-4
    projection_lr: float = 5e-3
    pixel_weight: float = PIXEL_WEIGHT
    feature_weights: tuple[float, float, float] = FEATURE_WEIGHTS
    texture_weight: float = 0.0
    pose_first: bool = False  # whether the codes come from a `PoseFirstEncoder`
    turning: bool = False  # whether that is a `TurningEncoder`
    articulated: bool = False  # or an `ArticulatedEncoder`
    gate_weight: float = 0.0  # with those encoders, most columns of geometry should warp and not draw
    redundancy_weight: float = 0.01
    adversarial_weight: float = 0.1
    whole_picture_weight: float = 0.0  # if set, a `WholePictureCritic` judges too
    # Larger pictures than this meet every loss at half their size, and a second discriminator judges a crop of them.
    largest_whole: int | None = None
    lcgan_losses: bool = False  # whether to take equation 1 and the four losses below, which need an LC-GAN
    contrast_weight: float = 0.004  # small, because the gradient is steep at the paper's temperature
    spectral_weight: float = 1e-3
    alignment_weight: float = 0.0  # a new appearance should move nothing
    color_histogram_weight: float = 0.0  # a new geometry should keep the colours
    # Early targets are moved, and so is the appearance code's thumbnail, so that only geometry knows small motions.
    target_nudge: float = 0.6
    thumbnail_nudge: float = 0.7
    # Over the second half of the budget, the learning rate and the weight of reconstruction fall to these fractions.
    final_lr_fraction: float = 0.25
    final_reconstruction_fraction: float = 0.33
    # A reconstruction is nearer to the mean than its picture. So from the budget's middle on, the real pictures' codes
    # shrink from the first scale to the second, and random codes reach beyond them.
    code_scales: tuple[float, float] = (1.0, 1.0)
    motion_code_scale: float = 1.0  # a further factor on geometry, except a first column that is exactly normal

    @property
    def encoder_type(self) -> type[WarmStartEncoder]:
        if not self.pose_first:
            return WarmStartEncoder
        return TurningEncoder if self.turning else ArticulatedEncoder if self.articulated else PoseFirstEncoder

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
    """Trains the generator, a warm-start encoder and a projected discriminator, all from one forward pass."""

    def __init__(self, generator: Generator, hp: QuickHyperparameters, placement: Placement, sample_real: RealSampler):
        super().__init__(generator, sample_real, hp.augment_over)
        self.hp = hp
        self.placement = placement
        self.is_warm_start = True
        self.resnet = ResNetFeatures(placement)
        geometry_dim = generator.geometry_dim or generator.z_dim // 3  # a StyleGAN's z has no parts of its own
        self.encoder = placement.take(hp.encoder_type(self.resnet.widths, geometry_dim, generator.z_dim - geometry_dim))
        self.discriminator = placement.take(ProjectedDiscriminator(self.resnet.widths))
        self.aux_networks.update({"warm_start_encoder": self.encoder, "discriminator": self.discriminator})
        self._generator_optimizer = GeneratorOptimizer(generator, self.encoder, hp.lr_multipliers, uses_soap=hp.soap)
        heads = nn.ModuleList([self.discriminator.heads])
        self.detail_discriminator = None
        if hp.largest_whole and generator.resolution > hp.largest_whole:
            self.detail_discriminator = placement.take(PatchDiscriminator(self.resnet.widths[:1]))
            self.aux_networks[_DETAIL] = self.detail_discriminator
            heads.append(self.detail_discriminator)
        projections = [*self.discriminator.squeeze.parameters(), *self.discriminator.projections.parameters()]
        self.optimizers = {
            "generator": self._generator_optimizer.optimizer,
            "discriminator": discriminator_optimizer(heads, hp.discriminator_lr, uses_soap=hp.discriminator_soap),
            "projections": torch.optim.Adam(projections, hp.projection_lr, (0.5, 0.99), fused=True),
        }
        self.critic = WholePictureCritic(placement) if hp.whole_picture_weight else None
        if self.critic:
            self.aux_networks[_WHOLE] = self.critic.discriminator
            self.optimizers[_WHOLE] = self.critic.optimizer

    @torch.no_grad()
    def prepare(self, step: Step, picture_count: int, *, is_inherited: bool) -> None:
        """Fit the fixed codes to the pictures, and start each mapping with its strongest axis first."""
        wanted = min(_PCA_PICTURES, 16 * picture_count)
        batches = []
        mirrored = []
        with task("fitting the codes", wanted) as advance:
            for done in range(0, wanted, self.hp.batch):
                real = _resized(self.sample_real(step, self.hp.batch), ENCODER_SIZE)
                thumbnails = self._thumbnails(real, step)
                if self.hp.pose_first and done // self.hp.batch % 2:  # the pose coordinates also see moved targets
                    real = random_similarity(real, self.hp.target_nudge, step.random)
                batches.append(self.encoder.describe(thumbnails, self.resnet(real)))
                if self.hp.pose_first and not is_inherited and done < _MIRRORED_PICTURES:
                    mirrored.append(describe_layout(self.resnet(real.flip(3))))
                advance(self.hp.batch)
        descriptions = torch.cat(batches)
        if not is_inherited:
            if isinstance(self.encoder, PoseFirstEncoder):
                self.encoder.choose_pose(descriptions, torch.cat(mirrored), picture_count)
            deviations = self.encoder.choose_components(descriptions, picture_count)
            first = 1 if self.hp.pose_first else 3
            falling = torch.arange(first, first + self.generator.z_dim - len(deviations)).rsqrt()
            geometry = _with_unit_rms(falling).to(self.generator.device)
            appearance = _with_unit_rms(deviations**0.7).to(self.generator.device)
            self.generator.init_for_warm_start(geometry, appearance, WARM_START_SIZE)
        self.encoder.whiten(descriptions, picture_count)

    def inherited_aux_weights(self, weights: dict[str, Tensor], added_stages: int) -> dict[str, Tensor]:
        """Start a discriminator afresh if only this run has it, and drop one that only the earlier run had."""
        optional = (_DETAIL, _WHOLE)
        fresh = {name: weight for name, weight in self.aux_networks.state_dict().items() if name.startswith(optional)}
        kept = {name: weight for name, weight in weights.items() if name in fresh or not name.startswith(optional)}
        return fresh | kept

    def train_step(self, step: Step) -> dict[str, Tensor]:
        # A larger budget on resuming lowers the progress, which must not bring the warm start back.
        self.is_warm_start = self.is_warm_start and step.progress < self.hp.warm_until
        self._set_learning_rates(step)
        report = self.optimize(lambda _: self._forward(step), most_splits=max(1, self.hp.batch // _SMALLEST_PASS))
        distributed.all_reduce_mean([self.encoder.correlation])
        if not self.is_warm_start:
            self.adapt_augmentation(report, self.hp.batch // 2 * distributed.world_size())
        half_life = min(1 + self.hp.ema_rampup * step.number, 400)
        self.update_ema(0.5 ** (1 / half_life))
        return report

    def _forward(self, step: Step) -> Losses:
        """Compute every loss of one pass.

        In the warm start the whole batch is reconstructed. After it, half is reconstructed and half comes from random
        codes, and the discriminator takes both halves as fake.
        """
        hp = self.hp
        batch = hp.batch // self.accumulation_steps
        rebuilt = batch if self.is_warm_start else batch // 2
        is_regularised = hp.lcgan_losses and not self.is_warm_start and step.number % 2 == 0

        targets, codes, redundancy = self._encode_real(step, rebuilt)
        random_codes = self.sample_z(step, batch - rebuilt)
        z = torch.cat([codes, self.in_groups(random_codes) if is_regularised else random_codes])
        size = targets.pictures.shape[-1]
        drawn = _resized(self.generator.synthesize_at(self.generator.map(z), size), size)
        shown = self._augmented(targets.pictures, drawn, step)
        judged = self._views(targets, shown, step)
        _, real, fake = judged[0]

        reconstruction = reconstruction_loss(_first(fake, rebuilt), real, hp.pixel_weight, hp.feature_weights)
        terms = {"reconstruction": reconstruction}
        if hp.texture_weight:
            textures = [texture_loss(_first(ours, rebuilt).features, theirs.features) for _, theirs, ours in judged]
            terms["texture"] = torch.stack(textures).sum()
            reconstruction = reconstruction + hp.texture_weight * terms["texture"]
        minimised = {}
        total = step.linear_decay(hp.final_reconstruction_fraction) * reconstruction
        total = total + hp.redundancy_weight * redundancy
        if isinstance(self.encoder, PoseFirstEncoder):
            terms["gates"] = gate_loss(cast(LCGAN, self.generator), self.encoder.gated_columns)
            total = total + hp.gate_weight * terms["gates"]
        if is_regularised:
            terms |= self._separation_terms(fake, drawn, rebuilt)
            total = total + hp.contrast_weight * terms["contrast"] + hp.spectral_weight * terms["spectral"]
            total = total + hp.alignment_weight * terms["alignment"]
            total = total + hp.color_histogram_weight * terms["color_histogram"]
        if not self.is_warm_start:
            terms |= self._adversarial_terms(judged)
            minimised["discriminator"] = terms["discriminator"]
            total = total + hp.adversarial_weight * terms["generator"]
            if self.critic:
                terms["whole_generator"], terms[_WHOLE] = self.critic.losses(shown[0], shown[1], step)
                minimised[_WHOLE] = terms[_WHOLE]
                total = total + hp.whole_picture_weight * terms["whole_generator"]
        # The projection heads are of no use before the warm start ends, and need only its last third to learn.
        if hp.lcgan_losses and step.number % 4 == 1 and step.progress >= 2 / 3 * hp.warm_until:
            terms["head_contrast"] = self._head_contrast(_first(real, _HEAD_PICTURES), step)
            minimised["projections"] = terms["head_contrast"]
        minimised["generator"] = total
        return Losses({self.optimizers[name]: loss for name, loss in minimised.items()}, terms)

    def _encode_real(self, step: Step, count: int) -> tuple[View, Tensor, Tensor]:
        """Sample real pictures at the size being trained. Returns them, their codes and the encoder's own loss."""
        real = self.sample_real(step, count)
        if self.is_warm_start:
            real = _resized(real, min(self.generator.resolution, WARM_START_SIZE))
        thumbnails = self._thumbnails(real, step)
        if self.is_warm_start:
            strength = np.interp(step.progress / self.hp.warm_until, [0.5, 0.9], [self.hp.target_nudge, 0])
            real = random_similarity(real, float(strength), step.random)
        features = self.resnet(_resized(real, ENCODER_SIZE))
        codes, redundancy = self.encoder(thumbnails, features, self.sample_z(step, count))
        scales = codes.new_full(codes.shape[1:], float(np.interp(step.progress, [0.5, 0.65], self.hp.code_scales)))
        scales[int(self.hp.pose_first) : self.generator.geometry_dim] *= self.hp.motion_code_scale
        return View(real, features), scales * codes, redundancy

    def _thumbnails(self, real: Tensor, step: Step) -> Tensor:
        return random_similarity(_resized(real, THUMBNAIL_SOURCE_SIZE), self.hp.thumbnail_nudge, step.random)

    def _augmented(self, targets: Tensor, fake: Tensor, step: Step) -> list[Tensor]:
        """Apply adaptive augmentation, if it is on, to the real and the fake pictures."""
        if self.augmentation is None or self.is_warm_start:
            return [targets, fake]
        # Pictures that a loss compares are changed alike: a target and its copy, and each group of four.
        changes = self.augmentation.draw(len(fake), step.random)
        rows = torch.arange(len(fake))
        alike = rows.where(rows < len(targets), rows & ~3)
        return [changes.take(rows[: len(targets)]).apply(targets), changes.take(alike).apply(fake)]

    def _views(self, targets: View, shown: list[Tensor], step: Step) -> list[_Judged]:
        """Return what each patch discriminator sees of the real and the fake pictures. The first serves every loss."""
        if self.is_warm_start and shown[0].shape[-1] == ENCODER_SIZE:
            return [(self.discriminator, targets, View(shown[1], self.resnet(shown[1])))]
        details: list[_Judged] = []
        if self.detail_discriminator and not self.is_warm_start:
            crops = random_crop(shown, shown[0].shape[-1] // 2, step.random)
            real, fake = (View(pictures, self.resnet(pictures, depth=1)) for pictures in crops)
            details.append((self.detail_discriminator, real, fake))
            shown = [F.avg_pool2d(pictures, 2) for pictures in shown]
        # One shift for both hides the ResNet's strides from the generator.
        real, fake = (View(pictures, self.resnet(pictures)) for pictures in random_shift(shown, step.random))
        return [(self.discriminator, real, fake), *details]

    def _separation_terms(self, fake: View, drawn: Tensor, first: int) -> dict[str, Tensor]:
        """Return equations 6 and 7 and the two direct losses, for the groups of 2 by 2 codes from row `first` on.

        Equation 6 needs no extra pass, because each picture's positive and negative are in its group.
        """
        second_layer = fake.features[1]
        terms = {
            "contrast": equations.separation_loss(*self.discriminator.embed(second_layer[first:]).in_groups()),
            "spectral": equations.spectral_loss(cast(LCGAN, self.generator)),
        }
        features = second_layer[first:]
        by_geometry = drawn[first:].unflatten(0, (-1, 2, 2)).transpose(0, 1).flatten(1, 2)
        terms["alignment"] = alignment_loss(features[0::2], features[1::2])
        terms["color_histogram"] = color_histogram_loss(*by_geometry)
        return terms

    def _adversarial_terms(self, judged: list[_Judged]) -> dict[str, Tensor]:
        """Return equations 5 and 3, averaged over positions and summed over the discriminators' heads."""
        with self.placement.autocast():
            real_logits = [logits for discriminator, real, _ in judged for logits in discriminator.logits(*real)]
            fake_logits = [logits for discriminator, _, fake in judged for logits in discriminator.logits(*fake)]
        return {
            "generator": torch.stack([*map(equations.generator_loss, fake_logits)]).sum(),
            "discriminator": torch.stack([*map(equations.discriminator_loss, real_logits, fake_logits)]).sum(),
            "real_sign": torch.stack([logits.detach().sign().mean() for logits in real_logits]).mean(),
        }

    def _head_contrast(self, real: View, step: Step) -> Tensor:
        """Return equation 1, which trains the projection heads on augmentations of real pictures."""
        changed = torch.cat([random_perspective(real.pictures, step.random), recolour(real.pictures, step.random)])
        second_layer = torch.cat([real.features[1], self.resnet(changed, depth=2)[1]])
        return equations.separation_loss(*self.discriminator.embed(second_layer).thirds())

    def _set_learning_rates(self, step: Step) -> None:
        hp = self.hp
        if self.is_warm_start:
            lr = float(np.interp(step.progress / hp.warm_until, [0.6, 1], [hp.warm_lr, hp.lr]))
        else:
            lr = hp.lr * step.linear_decay(hp.final_lr_fraction)
        warmup = min(1, (step.number + 1) / 20)  # Adam's first steps are its largest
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


def _resized(pictures: Tensor, size: int) -> Tensor:
    if pictures.shape[-1] == size:
        return pictures
    return F.interpolate(pictures, size, mode="bicubic", antialias=True).clamp(-1, 1)

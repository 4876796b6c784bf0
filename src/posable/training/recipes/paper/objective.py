"""LC-GAN's own objective (sections 3 and 4 of the paper): adversarial training from scratch."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.data.adaptive import AugmentParams
from posable.data.augment import erase_or_jitter, random_perspective
from posable.models.discriminators.lcgan import Discriminator
from posable.models.generators.lcgan.generator import LCGAN
from posable.training import distributed
from posable.training.objective import GeneratorObjective, Losses, RealSampler, Step
from posable.training.recipes import lcgan_equations as equations
from posable.training.recipes.paper.optimizer import adversarial_soap
from posable.training.recipes.spec import Hyperparameters

_CPU_VALUES_AT_ONCE = 1 << 22  # in the largest feature map of a pass

Terms = Iterable[tuple[str, Tensor]]


class PaperHyperparameters(Hyperparameters, frozen=True):
    """The paper recipe's hyperparameters. The defaults are the paper's at 256 px."""

    lr: float = 0.002
    soap: bool = False  # whether both networks' optimiser is SOAP instead of Adam
    # With SOAP, these multiply the learning rate of the dense layers, which both networks slow a hundredfold.
    mapping_lr_multiplier: float = 1.0
    head_lr_multiplier: float = 1.0
    batch: int = 32  # over all ranks
    micro_batch: int = 8  # the pictures that share a minibatch standard deviation, as on each of the paper's GPUs
    grouped: bool = False  # take equation 6 on groups of 2 by 2 codes, instead of on two more pictures for each code
    embedding_width: int = 256
    contrast_weight: float = 0.5
    spectral_weight: float = 1e-7
    r1_weight: float = 10.0
    r1_every: int = 8
    ema_decay: float = 0.9999
    ema_from: int = 5_000  # before this step the EMA is a copy
    freeze_from: int = 500_000  # the step at which FreezeD starts
    freeze_down_to: int = 64  # the smallest size whose discriminator layers it freezes


class PaperObjective(GeneratorObjective):
    """Alternates one discriminator update and one generator update.

    Each micro-batch has its own random numbers, so the gradient does not depend on how the ranks share them out.
    """

    generator: LCGAN

    def __init__(self, generator: LCGAN, hp: PaperHyperparameters, placement: Placement, sample_real: RealSampler):
        super().__init__(generator, sample_real, hp.augment_over)
        self.hp = hp
        self.dtype = placement.dtype
        self.discriminator = placement.take(Discriminator(generator.config.widths, hp.embedding_width))
        self.aux_networks["discriminator"] = self.discriminator
        self.optimizers = {
            "generator": _optimizer(generator, hp, hp.mapping_lr_multiplier),
            "discriminator": _optimizer(self.discriminator, hp, hp.head_lr_multiplier),
        }
        self._synthesize = self.compilable(generator.synthesize)
        self._trunk = self.compilable(self.discriminator.trunk)
        self._rank_batch = _batch_per_rank(hp.batch)
        # Only CUDA says when it is out of memory. Elsewhere, large pictures go one micro-batch at a time.
        values = self._rank_batch * generator.resolution**2 * generator.config.widths[-1]
        if placement.device.type != "cuda" and values > _CPU_VALUES_AT_ONCE:
            self.accumulation_steps = self._rank_batch // math.gcd(self._rank_batch, hp.micro_batch)

    def train_step(self, step: Step) -> dict[str, Tensor]:
        hp = self.hp
        self.discriminator.requires_grad_(True)
        if step.number >= hp.freeze_from:  # FreezeD
            for parameter in self.discriminator.early_parameters(hp.freeze_down_to):
                parameter.requires_grad_(False)
        report = self._update("discriminator", self._discriminator_terms, step)
        self.discriminator.requires_grad_(False)
        report |= self._update("generator", self._generator_terms, step)
        self.update_ema(hp.ema_decay if step.number >= hp.ema_from else 0.0)
        self.adapt_augmentation(report, hp.batch)
        return report

    def _discriminator_terms(self, micro_batches: Sequence[Step], size: int) -> Terms:
        """Yield equations 3, 4 and 1 for micro-batches of `size` pictures each."""
        hp = self.hp
        step = micro_batches[0]
        count = len(micro_batches) * size
        with torch.no_grad():
            fake = self._augmented(self._generate(self._sample_codes(micro_batches, size)), micro_batches)
        with_r1 = step.number % hp.r1_every == 1
        real = torch.cat([self.sample_real(each, size) for each in micro_batches]).requires_grad_(with_r1)
        shown = [self._augmented(real, micro_batches)]
        if _is_regularised(step):
            for change in (random_perspective, erase_or_jitter):
                pairs = zip(shown[0].split(size), micro_batches, strict=True)
                shown += [change(pictures, each.random) for pictures, each in pairs]
        # One pass serves real and fake, except that R1 would differentiate the fakes twice for nothing.
        passes = [shown, [fake]] if with_r1 else [[*shown, fake]]
        trunk = self.discriminator.trunk if with_r1 else self._trunk  # compiled code has no second derivative
        features = [trunk(self._as_input(torch.cat(pictures))) for pictures in passes]
        real_logits = self.discriminator.logits(features[0][:count], size)
        fake_logits = self.discriminator.logits(features[-1][-count:], size)
        yield "discriminator", equations.discriminator_loss(real_logits, fake_logits)
        yield "real_sign", real_logits.detach().sign().mean()
        if with_r1:
            # Halved and not made up for the skipped steps: the paper's models were trained that way.
            yield "r1", hp.r1_weight / 2 * equations.r1_penalty(real_logits, real)
        if _is_regularised(step):
            embeddings = self.discriminator.projections(features[0][: 3 * count])
            yield "head_contrast", hp.contrast_weight * equations.separation_loss(*embeddings.thirds())

    def _generator_terms(self, micro_batches: Sequence[Step], size: int) -> Terms:
        """Yield equations 5, 6 and 7 for micro-batches of `size` pictures each."""
        hp = self.hp
        is_regularised = _is_regularised(micro_batches[0])
        is_grouped = hp.grouped and size % 4 == 0
        z = self._sample_codes(micro_batches, size)
        count = len(z)
        augmented_like = torch.arange(count, device=z.device)  # pictures that equation 6 compares are augmented alike
        if is_regularised and is_grouped:
            z = self.in_groups(z)
            augmented_like = augmented_like & ~3
        elif is_regularised:
            fresh = self._sample_codes(micro_batches, size)
            is_geometry = torch.arange(self.generator.z_dim, device=z.device) < self.generator.geometry_dim
            z = torch.cat([z, torch.where(is_geometry, fresh, z), torch.where(is_geometry, z, fresh)])
            augmented_like = augmented_like.repeat(3)
        features = self._trunk(self._as_input(self._augmented(self._generate(z), micro_batches, augmented_like)))
        yield "generator", equations.generator_loss(self.discriminator.logits(features[:count], size))
        if is_regularised:
            embeddings = self.discriminator.projections(features)
            compared = embeddings.in_groups() if is_grouped else embeddings.thirds()
            yield "contrast", hp.contrast_weight * equations.separation_loss(*compared)
            yield "spectral", hp.spectral_weight * equations.spectral_loss(self.generator)

    def _update(self, network: str, terms_of: Callable[[Sequence[Step], int], Terms], step: Step) -> dict[str, Tensor]:
        """Step one network's optimiser on the sum of its terms, over this rank's micro-batches."""

        def forward(number: int) -> Losses:
            at_once = self._rank_batch // self.accumulation_steps
            first = distributed.rank() * self._rank_batch + number * at_once
            starts = range(first, first + at_once, self._micro_batch)
            micro_batches = [step.for_micro_batch(network == "generator", start) for start in starts]
            terms = dict(terms_of(micro_batches, self._micro_batch))
            total = torch.stack([term for term in terms.values() if term.requires_grad]).sum()
            return Losses({self.optimizers[network]: total}, terms)

        return self.optimize(forward, most_splits=self._rank_batch // 2)

    def inherited_aux_weights(self, weights: dict[str, Tensor], added_stages: int) -> dict[str, Tensor]:
        if not added_stages:
            return weights
        smaller = {name.removeprefix("discriminator."): weight for name, weight in weights.items()}
        self.discriminator.inherit_weights(smaller, added_stages)
        return self.aux_networks.state_dict()

    @property
    def _micro_batch(self) -> int:
        """The size of a micro-batch, which shrinks if a pass holds fewer pictures."""
        return math.gcd(self._rank_batch // self.accumulation_steps, self.hp.micro_batch)

    def _sample_codes(self, micro_batches: Sequence[Step], size: int) -> Tensor:
        return torch.cat([self.sample_z(each, size) for each in micro_batches])

    def _augmented(self, pictures: Tensor, micro_batches: Sequence[Step], like: Tensor | None = None) -> Tensor:
        """Apply adaptive augmentation, if it is on. With `like`, picture i gets the changes drawn for row like[i]."""
        if self.augmentation is None:
            return pictures
        changes = AugmentParams.joined(
            [self.augmentation.draw(self._micro_batch, each.random) for each in micro_batches]
        )
        return (changes if like is None else changes.take(like)).apply(pictures)

    def _generate(self, z: Tensor) -> Tensor:
        return self._synthesize(self.generator.map(z))

    def _as_input(self, pictures: Tensor) -> Tensor:
        return pictures.to(self.dtype, memory_format=torch.channels_last)


def _optimizer(network: nn.Module, hp: PaperHyperparameters, dense_lr_multiplier: float) -> torch.optim.Optimizer:
    if hp.soap:
        return adversarial_soap(network, hp.lr, dense_lr_multiplier)
    return torch.optim.Adam(network.parameters(), hp.lr, betas=(0.0, 0.99), fused=True)


def _batch_per_rank(batch: int) -> int:
    ranks = distributed.world_size()
    if batch % ranks or batch // ranks < 2:
        fitting = [count for count in range(1, batch // 2 + 1) if batch % count == 0]
        raise PosableError(f"A batch of {batch} cannot be shared by {ranks} ranks. Start one of {fitting}.")
    return batch // ranks


def _is_regularised(step: Step) -> bool:
    """Return whether the contrastive and spectral terms apply. They do on every other step (lazy regularisation)."""
    return step.number % 2 == 0

"""The finetune objective: a new projected discriminator (Sauer et al., NeurIPS 2021) teaches a trained generator.

Published files mostly lack their discriminator. One on frozen ResNet features is useful after a few dozen steps.
"""

import copy
import itertools

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.encoder import View
from posable.core.generator import Generator
from posable.data.augment import random_crop, random_shift
from posable.models.discriminators.projected import ProjectedDiscriminator
from posable.models.generators.stylegan.base import StyleGAN
from posable.perception.resnet import ResNetFeatures
from posable.training import distributed
from posable.training.callbacks.dispatch import emit
from posable.training.callbacks.events import Notice
from posable.training.objective import GeneratorObjective, Losses, RealSampler, Step
from posable.training.recipes import lcgan_equations as equations
from posable.training.recipes.finetune.losses import statistics_loss
from posable.training.recipes.spec import Hyperparameters

# In the feature maps of one pass. A CPU or a Mac starts to swap, and only CUDA says in time that its memory is full.
_MOST_VALUES = 1 << 24
_LARGEST_FOR_CPU = 256


class FinetuneHyperparameters(Hyperparameters, frozen=True):
    batch: int = 8  # on each rank
    lr: float = 0.003  # as a fraction of each tensor's root mean square at the start
    final_lr_fraction: float = 0.25
    warmup_steps: int = 20  # while the new discriminator knows nothing
    discriminator_lr: float = 5e-4
    sliced_wasserstein_weight: float = 20.0
    view_size: int = 256  # larger pictures are judged twice: reduced to this size, and on a crop of it


class FinetuneObjective(GeneratorObjective):
    """Trains the synthesis network with the logistic GAN loss and a sliced Wasserstein loss.

    The mapping and the style layers are frozen, so each seed keeps its latent and its styles.
    """

    def __init__(
        self, generator: StyleGAN, hp: FinetuneHyperparameters, placement: Placement, sample_real: RealSampler
    ) -> None:
        super().__init__(generator, sample_real, hp.augment_over)
        self.hp = hp
        self.placement = placement
        self.resnet = ResNetFeatures(placement)
        # Unlike in the quick recipe, no reconstruction holds the pixels, so they have a head of their own.
        self.discriminators = [
            placement.take(ProjectedDiscriminator(self.resnet.widths, on_pixels=True)) for _ in range(2)
        ]
        # The second is idle for small pictures. It is there so that a model file serves --from at any size.
        self.aux_networks.update({"whole": self.discriminators[0].heads, "crops": self.discriminators[1].heads})
        # The last row's layer learns, as it is new in a model that was made smaller.
        for frozen in (generator.mapping, *itertools.chain(*generator.style_layers()[:-1])):
            frozen.requires_grad_(False)
        groups = [{"params": [weight], "scale": 1.0} for weight in generator.parameters() if weight.requires_grad]
        self.optimizers = {
            "generator": torch.optim.Adam(groups, betas=(0.5, 0.99), fused=True),
            "discriminator": torch.optim.Adam(self.aux_networks.parameters(), hp.discriminator_lr, (0.5, 0.99)),
        }
        if placement.device.type != "cuda":
            values = sum(stage.size**2 * stage.channels for stage in generator.stages)
            while hp.batch * values > _MOST_VALUES * self.accumulation_steps and self.accumulation_steps < hp.batch:
                self.accumulation_steps *= 2

    def prepare(self, step: Step, picture_count: int, *, is_inherited: bool) -> None:
        """Scale each tensor's learning rate to its size, as a MobileStyleGAN's weights are not equalised."""
        for group in self.optimizers["generator"].param_groups:
            group["scale"] = group["params"][0].detach().square().mean().sqrt().item() or 1.0
        if self.placement.device.type == "cpu" and self.generator.resolution > _LARGEST_FOR_CPU:
            text = (
                f"At {self.generator.resolution} px, a CPU needs hours for the hundreds of steps that this takes."
                "\nFor a result in minutes, start again with --resolution 64 and a new --out."
            )
            emit(Notice(text, is_warning=True))

    def train_step(self, step: Step) -> dict[str, Tensor]:
        hp = self.hp
        lr = hp.lr * min(1, (step.number + 1) / hp.warmup_steps) * step.linear_decay(hp.final_lr_fraction)
        for group in self.optimizers["generator"].param_groups:
            group["lr"] = lr * group["scale"]
        report = self.optimize(lambda _: self._forward(step), most_splits=hp.batch)
        self.adapt_augmentation(report, hp.batch * distributed.world_size())
        half_life = min(1 + 0.03 * step.number, 400)
        self.update_ema(0.5 ** (1 / half_life))
        return report

    def export_generator(self) -> Generator:
        """Return a copy of the EMA generator. Its mapping has not changed, so it keeps the published average w."""
        return copy.deepcopy(self.ema)

    def _forward(self, step: Step) -> Losses:
        count = self.hp.batch // self.accumulation_steps
        real = self.sample_real(step, count)
        fake = self.generator(self.sample_z(step, count))
        real_logits: list[Tensor] = []
        fake_logits: list[Tensor] = []
        distances: list[Tensor] = []
        for discriminator, pair in zip(self.discriminators, self._views(real, fake, step), strict=False):
            real_view, fake_view = (View(each, self.resnet(each)) for each in self._augmented(pair, step))
            with self.placement.autocast():
                real_logits += discriminator.logits([real_view.pictures, *real_view.features])
                fake_logits += discriminator.logits([fake_view.pictures, *fake_view.features])
            distances.append(statistics_loss(real_view, fake_view, step.random))
        terms = {
            "generator": torch.stack([*map(equations.generator_loss, fake_logits)]).sum(),
            "discriminator": torch.stack([*map(equations.discriminator_loss, real_logits, fake_logits)]).sum(),
            "sliced_wasserstein": torch.stack(distances).sum(),
            "real_sign": torch.stack([logits.detach().sign().mean() for logits in real_logits]).mean(),
        }
        total = terms["generator"] + self.hp.sliced_wasserstein_weight * terms["sliced_wasserstein"]
        optimizers = self.optimizers
        return Losses({optimizers["discriminator"]: terms["discriminator"], optimizers["generator"]: total}, terms)

    def _views(self, real: Tensor, fake: Tensor, step: Step) -> list[list[Tensor]]:
        """Return the real and the fake pictures as each discriminator sees them."""
        size = self.hp.view_size
        if real.shape[-1] <= size:
            return [[real, fake]]
        return [
            [F.avg_pool2d(pictures, pictures.shape[-1] // size) for pictures in (real, fake)],
            random_crop([real, fake], size, step.random),
        ]

    def _augmented(self, batches: list[Tensor], step: Step) -> list[Tensor]:
        """Apply adaptive augmentation, if it is on, and a shift that hides the ResNet's strides from the generator."""
        if self.augmentation is not None:
            changes = self.augmentation.draw(len(batches[0]), step.random)  # alike, as their statistics are compared
            batches = [changes.apply(pictures) for pictures in batches]
        return random_shift(batches, step.random)

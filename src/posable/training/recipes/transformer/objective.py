"""The latent transformer's objective (section 3.2): predict a change of the latent from the motion that it causes."""

import copy
import math
import time
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from posable.analysis.cost import motion_size
from posable.analysis.motion import motion_jacobian
from posable.analysis.pose_space import has_pose_space, pose_space
from posable.core.grid import pixel_centres
from posable.core.model import Model
from posable.core.pictures import sheet, to_images
from posable.models.transformer.network import LatentTransformer
from posable.perception.flow import WORKING_SIZE, Estimator, dis_flow, log_expansion, sample
from posable.perception.raft import Raft
from posable.training import distributed
from posable.training.callbacks.dispatch import task
from posable.training.objective import Losses, Objective, Stateful, Step, seeded
from posable.training.options import Flow, Inputs
from posable.training.recipes.transformer.pairs import (
    Flows,
    Pairs,
    Pool,
    feature_flows,
    observe,
    optical_flows,
    perturbations,
    random_start,
)

_GRID = 16
_RANDOM_POINTS = 64  # for each latent, to choose subsets from
_METRIC_GRID = 6
_TRIAL_MOVE = 0.05
_TRIAL_ZOOM = 1.1


class TransformerHyperparameters(BaseModel, frozen=True, extra="forbid"):
    """The transformer's hyperparameters. The defaults are the paper's; docs/transformer.md explains the others."""

    flow: Flow = "dis"
    inputs: Inputs = "grid"
    psi: float = 0.3
    phi: float = 0.1
    lr: float = 1e-3
    final_lr_fraction: float = 1.0  # the learning rate falls to this over the second half of the budget
    betas: tuple[float, float] = (0.95, 0.999)
    # A step draws one latent, perturbs it so many times, and adds those pairs to a pool of so many latents.
    perturbations: int = 1
    pool: int = 1
    # Then it updates the weights once for each of these numbers of points ("Ours+"), or as often on the grid.
    subset_sizes: tuple[int, ...] = (32,)
    batch: int = 1  # on each rank
    # If not 0, an example is a random sum of a latent's pairs, this many times as large as one of them.
    blend: float = 0.0
    # The fraction of the loss that weighs each error by how far it would move the picture.
    motion_fraction: float = 0.0
    feature_flow: bool = False  # the flow is read from features, since a large generator draws too few pairs
    measured_latents: int = 200  # for sigma_f and sigma_e
    trial_drags: int = 16  # for beta


class TransformerObjective(Objective):
    """Trains a latent transformer on pairs of generated pictures, with optical flow as its input."""

    def __init__(self, model: Model, transformer: LatentTransformer, hp: TransformerHyperparameters) -> None:
        from pytorch_optimizer import Ranger

        self.model = model
        self.transformer = transformer
        self.hp = hp
        self.optimizer = Ranger(transformer.parameters(), hp.lr, hp.betas, foreach=True)
        estimator: Estimator = partial(dis_flow, size=min(model.resolution, WORKING_SIZE))
        if hp.flow == "raft":
            estimator = Raft(model.generator.device)
        self._flows: Flows = partial(optical_flows, model, estimator)
        if hp.feature_flow:
            self._flows = partial(feature_flows, model.generator)
        self._extent = torch.tensor(model.size) / model.resolution
        self._pool = Pool(hp.pool, like=self._new_pairs(torch.Generator()))
        self._sizes = hp.subset_sizes if hp.inputs == "subsets" else (_GRID**2,) * len(hp.subset_sizes)
        self._metric = self._motion_metric() if hp.motion_fraction else None

    def checkpointed(self) -> dict[str, Stateful]:
        return {"transformer": self.transformer, "optimizer": self.optimizer, "pool": self._pool}

    def prepare(self, deadline: float) -> None:
        """Measure sigma_f and sigma_e, the means of each pair's largest flow and expansion, until the deadline."""
        peaks: list[Tensor] = []
        features: list[Tensor] = []
        with task("measuring motion", self.hp.measured_latents) as advance:
            while not peaks or (len(peaks) < self.hp.measured_latents and time.monotonic() < deadline):
                pairs = self._new_pairs(torch.default_generator)
                self._pool.add(pairs)
                peaks.append(pairs.peaks.mean(0))
                features.append(pairs.features.square().mean())
                advance(1)
        scales = self.transformer.scales
        stats = self.model.generator.latent_stats("geometry")
        scales.sigma_f, scales.sigma_e = map(torch.clone, torch.stack(peaks).mean(0).clamp(min=1e-4))
        scales.feature.copy_(torch.stack(features).mean().sqrt().clamp(min=1e-6))
        scales.row.copy_(stats.axes.square().sum(0).mean().sqrt().clamp(min=1e-6))
        scales.row_centre.copy_(stats.mean)

    def train_step(self, step: Step) -> dict[str, Tensor]:
        self.optimizer.param_groups[0]["lr"] = self.hp.lr * step.linear_decay(self.hp.final_lr_fraction)
        # Every rank's pairs go into every pool.
        for fields in zip(*map(distributed.all_gather, self._new_pairs(step.random)), strict=True):
            self._pool.add(Pairs(*fields))
        errors = [self._update(self._examples(self._pool, size, step.random)) for size in self._sizes]
        return {"latent_error": torch.stack(errors).mean()}

    def _update(self, examples: Sequence[Tensor]) -> Tensor:
        def forward(number: int) -> Losses:
            error = self._error([each.chunk(self.accumulation_steps)[number] for each in examples])
            return Losses({self.optimizer: error}, {"error": error})

        return self.optimize(forward, most_splits=self.hp.batch)["error"]

    @torch.no_grad()
    def calibrated(self) -> LatentTransformer:
        """Return a copy of the transformer, with beta and gamma set by trial drags and zooms to follow the pointer.

        The pictures of those trials are left in `trial_sheet`.
        """
        transformer = copy.deepcopy(self.transformer)
        scales = transformer.scales
        random = torch.Generator().manual_seed(0)
        scales.beta.copy_(1 / scales.sigma_f)
        scales.gamma.copy_(1 / scales.sigma_e)
        gains, latents = zip(*(self._trial(transformer, random) for _ in range(self.hp.trial_drags)), strict=True)
        # Bounded, because a transformer that has learned nothing yet moves nothing.
        # On a StyleGAN one point says little, and making up for that would make several points overshoot.
        least = 0.75 if has_pose_space(self.model.generator) else 0.25
        for scale, gain in zip((scales.beta, scales.gamma), np.mean(gains, axis=0).clip(least, 4), strict=True):
            scale /= float(gain)
        shown = [to_images(self.model.synthesize(each)) for each in latents[: 8 if self.model.resolution <= 128 else 4]]
        self.trial_sheet = sheet([picture for row in zip(*shown, strict=True) for picture in row], len(shown))
        return transformer

    @torch.no_grad()
    def held_out_error(self) -> float:
        """Return the loss on pairs that are the same at every save, and never trained on."""
        random = seeded(0)
        rounds = math.ceil(self._held_out.capacity / self.hp.batch)
        batches = (self._examples(self._held_out, size, random) for size in self._sizes * rounds)
        return torch.stack([*map(self._error, batches)]).mean().item()

    @cached_property
    def _held_out(self) -> Pool:
        random = torch.Generator().manual_seed(1)
        pairs = [self._new_pairs(random) for _ in range(math.ceil(self.hp.trial_drags / self.hp.perturbations))]
        pool = Pool(len(pairs), like=pairs[0])
        for each in pairs:
            pool.add(each)
        return pool

    def _new_pairs(self, random: torch.Generator) -> Pairs:
        hp = self.hp
        generator = self.model.generator
        start, label = random_start(generator, hp.psi, random)
        changes = perturbations(generator, start, label, hp.perturbations, hp.phi, random)
        points = _grid(_GRID) if hp.inputs == "grid" else torch.rand(_RANDOM_POINTS, 2, generator=random)
        size = self.transformer.feature_size
        return observe(generator, self._flows, start, changes, points * self._extent, size)

    def _examples(self, pool: Pool, size: int, random: torch.Generator) -> tuple[Tensor, ...]:
        """Return a batch of the transformer's four inputs at `size` points, followed by the changes to predict."""
        hp = self.hp
        scales = self.transformer.scales
        pairs = pool.choose(hp.batch, random)
        mix = F.one_hot(torch.randint(hp.perturbations, (hp.batch,), generator=random), hp.perturbations)
        if hp.blend:
            mix = hp.blend * torch.randn(mix.shape, generator=random) / math.sqrt(hp.perturbations)
        mix = mix.to(pairs.rows)
        chosen = torch.randperm(pairs.points.shape[1], generator=random)[:size]
        motion = torch.einsum("bn,bknc->bkc", mix, pairs.motion[:, chosen])
        motion = motion / torch.stack([scales.sigma_f, scales.sigma_f, scales.sigma_e])
        changes = torch.einsum("bn,bnsw->bsw", mix, pairs.changes)
        return pairs.rows, motion, pairs.features[:, chosen], pairs.points[:, chosen], changes

    def _error(self, examples: Sequence[Tensor]) -> Tensor:
        """Return the L2 loss, scaled so that predicting no change scores about 1."""
        hp = self.hp
        errors = self.transformer(*examples[:-1]) - examples[-1]
        loss = (errors / self.transformer.scales.row).square().mean()
        if self._metric is not None:
            loss = loss.lerp(torch.einsum("bsw,msw->bm", errors, self._metric).square().mean(), hp.motion_fraction)
        return loss / ((1 + hp.psi**2) * (hp.phi * (hp.blend or 1)) ** 2)

    def _motion_metric(self) -> Tensor:
        """Return the mean picture's motion Jacobian [measures, slots, width], scaled to 1 for a random change."""
        generator = self.model.generator
        if self.hp.feature_flow and has_pose_space(generator):
            return self._pose_space_metric()
        points = ((0.1 + 0.8 * _grid(_METRIC_GRID)) * self._extent).to(generator.device)
        slopes = motion_jacobian(generator, generator.mean_latent(), points, motion_size(generator))
        slopes = generator.geometry_rows(slopes).nan_to_num(0, 0, 0)
        typical = (slopes @ generator.latent_stats("geometry").axes.T).square().sum((1, 2)).mean().sqrt()
        return slopes / typical.clamp(min=1e-12)

    def _pose_space_metric(self) -> Tensor:
        """Return the same for the pose space's modes of motion. One picture's Jacobian is mostly noise there."""
        generator = self.model.generator
        axes = generator.latent_stats("geometry").axes
        space = pose_space(generator)
        slopes = generator.geometry_rows(space.per_column(space.measurement.jacobian))
        # In equation 3 the other latents differ from slot to slot, but all slots leave the same start.
        apart = (slopes @ axes.T).square().sum((1, 2)).mean()
        together = (slopes.sum(1) @ axes.T).square().sum(1).mean()
        typical = ((apart + self.hp.psi**2 * together) / (1 + self.hp.psi**2)).sqrt()
        return slopes / typical.clamp(min=1e-12)

    def _trial(self, transformer: LatentTransformer, random: torch.Generator) -> tuple[tuple[float, float], Tensor]:
        """Try one drag and one zoom. Returns the fraction of each that came about, and the three latents."""
        generator = self.model.generator
        latent, _ = random_start(generator, self.hp.psi, random)
        point = (0.25 + 0.5 * torch.rand(1, 2, generator=random)) * self._extent
        move = _TRIAL_MOVE * F.normalize(torch.randn(1, 2, generator=random))
        rows = generator.geometry_rows(latent)[0]
        features = generator.features(latent, transformer.feature_size)[0]
        changes = torch.stack(
            [
                transformer.propose(rows, features, point.to(latent), asked.to(latent), zoom)
                for asked, zoom in ((move, 1.0), (0 * move, _TRIAL_ZOOM))
            ]
        )
        latents = torch.cat([latent, latent + generator.geometry_change(changes)])
        moved, zoomed = self._flows(latent, latents[1:])
        along = sample(moved, point.numpy())[0] @ move.numpy()[0] / _TRIAL_MOVE**2
        grown = sample(log_expansion(zoomed), point.numpy())[0] / math.log(_TRIAL_ZOOM)
        return (along, grown), latents


def _grid(side: int) -> Tensor:
    """Return the centres [side * side, 2] of a grid's cells, in normalised coordinates."""
    return (pixel_centres((side, side), torch.device("cpu")).flatten(1).T + 1) / 2

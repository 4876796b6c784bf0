"""The latent transformer's objective (section 3.2): predict a change of the latent from the motion that it causes."""

import copy
import math
import time
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from posable.core.model import Model
from posable.core.pictures import sheet, to_images
from posable.models.transformer.network import LatentTransformer
from posable.perception.flow import WORKING_SIZE, Estimator, dis_flow, log_expansion, sample
from posable.perception.raft import Raft
from posable.training import distributed
from posable.training.callbacks.dispatch import task
from posable.training.objective import Losses, Objective, Stateful, Step, seeded
from posable.training.options import Flow, Inputs
from posable.training.recipes.transformer.examples import Examples, expected_examples, observed_examples
from posable.training.recipes.transformer.pairs import (
    Flows,
    Pairs,
    Pool,
    feature_flows,
    first_order_flows,
    observe,
    optical_flows,
    random_start,
)
from posable.training.recipes.transformer.sources import NaturalMotions, PairSource, RandomRows

_GRID = 16
_RANDOM_POINTS = 64  # for each latent, to choose subsets from
_TRIAL_MOVE = 0.05
_TRIAL_ZOOM = 1.1
_TILE_SIZE = 256


class _Trial(NamedTuple):
    point: np.ndarray  # [1, 2]
    move: np.ndarray  # [2]
    latents: Tensor  # the start, after the drag, and after the zoom


class TransformerHyperparameters(BaseModel, frozen=True, extra="forbid"):
    """The transformer's hyperparameters. The defaults are the paper's; docs/transformer.md explains the others."""

    flow: Flow = "dis"
    inputs: Inputs = "grid"
    psi: float = 0.3
    phi: float = 0.1
    lr: float = 1e-3
    final_lr_fraction: float = 1.0  # the learning rate falls to this over the second half of the budget
    # The first steps only gather the optimiser's moments. Ranger's first five updates are not divided by the
    # gradient's size, so a steep loss would diverge in them.
    idle_steps: int = 0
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
    natural_motions: bool = False  # the pairs are the pose space's natural motions, and not equation 3's
    expected_changes: bool = False  # the target is the mean of all changes that make an example's motion
    measured_latents: int = 200  # for sigma_f and sigma_e
    trial_drags: int = 16  # for beta


class TransformerObjective(Objective):
    """Trains a latent transformer on pairs of generated pictures, with optical flow as its input."""

    def __init__(self, model: Model, transformer: LatentTransformer, hp: TransformerHyperparameters) -> None:
        from pytorch_optimizer import Ranger

        self.model = model
        self.transformer = transformer
        self.hp = hp
        self._last_calibrated = transformer
        self.optimizer = Ranger(transformer.parameters(), hp.lr, hp.betas, foreach=True)
        estimator: Estimator = partial(dis_flow, size=min(model.resolution, WORKING_SIZE))
        if hp.flow == "raft":
            estimator = Raft(model.generator.device)
        self._flows: Flows = partial(optical_flows, model, estimator)
        if hp.feature_flow:
            self._flows = partial(feature_flows, model.generator)
        self._source: PairSource = RandomRows(model.generator, hp.perturbations, hp.psi, hp.phi)
        self._pair_flows = self._flows
        if hp.natural_motions:
            self._pair_flows = partial(first_order_flows, model.generator)
            self._source = NaturalMotions(model.generator)
        self._pool = Pool(hp.pool, like=self._new_pairs(torch.Generator()))
        self._sizes = hp.subset_sizes if hp.inputs == "subsets" else (_GRID**2,) * len(hp.subset_sizes)
        self._metric = self._source.motion_metric() if hp.motion_fraction else None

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
        lr = self.hp.lr * step.linear_decay(self.hp.final_lr_fraction)
        self.optimizer.param_groups[0]["lr"] = lr if step.number >= self.hp.idle_steps else 0.0
        # Every rank's pairs go into every pool.
        for fields in zip(*map(distributed.all_gather, self._new_pairs(step.random)), strict=True):
            self._pool.add(Pairs(*fields))
        errors = [self._update(self._examples(self._pool, size, step.random)) for size in self._sizes]
        return {"latent_error": torch.stack(errors).mean()}

    def _update(self, examples: Examples) -> Tensor:
        def forward(number: int) -> Losses:
            error = self._error(Examples(*(each.chunk(self.accumulation_steps)[number] for each in examples)))
            return Losses({self.optimizer: error}, {"error": error})

        return self.optimize(forward, most_splits=self.hp.batch)["error"]

    @torch.no_grad()
    def calibrated(self) -> LatentTransformer:
        """Return a copy of the transformer, with beta and gamma set so that a drag or a zoom follows the pointer.

        They are measured by trials, unless the targets were expected changes, which make their motion in full.
        """
        transformer = copy.deepcopy(self.transformer)
        scales = transformer.scales
        scales.beta.copy_(1 / scales.sigma_f)
        scales.gamma.copy_(1 / scales.sigma_e)
        if not self.hp.expected_changes:
            gains = np.mean([*map(self._gains_of, self._trials(transformer, self.hp.trial_drags))], axis=0)
            # Bounded, because a transformer that has learned nothing yet moves nothing.
            for scale, gain in zip((scales.beta, scales.gamma), gains.clip(0.25, 4), strict=True):
                scale /= float(gain)
        self._last_calibrated = transformer
        return transformer

    @torch.no_grad()
    def trial_sheet(self) -> Image.Image:
        """Show a few pictures, and beneath each a drag and a zoom by the transformer that `calibrated` gave last."""
        count = min(self.hp.trial_drags, 8 if self.model.resolution <= 128 else 4)
        trials = self._trials(self._last_calibrated, count)
        shown = [to_images(self.model.synthesize(trial.latents)) for trial in trials]
        factor = math.ceil(self.model.resolution / _TILE_SIZE)
        return sheet([picture.reduce(factor) for row in zip(*shown, strict=True) for picture in row], count)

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
        changes = self._source.changes(start, label, random)
        points = self._source.grid(_GRID) if hp.inputs == "grid" else self._source.points(_RANDOM_POINTS, random)
        size = self.transformer.feature_size
        return observe(generator, self._pair_flows, start, changes, points, size)

    def _examples(self, pool: Pool, size: int, random: torch.Generator) -> Examples:
        hp = self.hp
        scales = self.transformer.scales
        sigmas = torch.stack([scales.sigma_f, scales.sigma_f, scales.sigma_e])
        pairs = pool.choose(hp.batch, random)
        if hp.expected_changes:
            return expected_examples(pairs, sigmas, size, random)
        return observed_examples(pairs, sigmas, size, hp.blend, random)

    def _error(self, examples: Examples) -> Tensor:
        """Return the L2 loss, scaled so that predicting no change scores about 1."""
        hp = self.hp
        errors = self._sizes_of(self.transformer(*examples[:-1]) - examples.changes)
        if hp.expected_changes:  # they are smaller than the pairs' changes, by an amount that no formula gives
            errors = errors / self._sizes_of(examples.changes).clamp(min=1e-12)
        else:
            errors = errors / (hp.blend or 1) ** 2
        return errors[0].lerp(errors[-1], hp.motion_fraction)

    def _sizes_of(self, changes: Tensor) -> Tensor:
        """Return the mean square of changes, and then of any metric's motion. Both are 1 for a pair's change."""
        sizes = [(changes / self.transformer.scales.row).square().mean() / self._source.variance]
        if self._metric is not None:
            sizes.append(torch.einsum("bsw,msw->bm", changes, self._metric).square().mean())
        return torch.stack(sizes)

    def _trials(self, transformer: LatentTransformer, count: int) -> Iterator[_Trial]:
        """Drag and zoom one point of each of `count` pictures, which are the same on every call."""
        generator = self.model.generator
        random = torch.Generator().manual_seed(0)
        for _ in range(count):
            latent, _ = random_start(generator, self.hp.psi, random)
            point = (0.25 + 0.5 * torch.rand(1, 2, generator=random)) * self._source.extent
            move = _TRIAL_MOVE * F.normalize(torch.randn(1, 2, generator=random))
            rows = generator.geometry_rows(latent)[0]
            features = generator.features(latent, transformer.feature_size)[0]
            changes = [
                transformer.propose(rows, features, point.to(latent), asked.to(latent), zoom)
                for asked, zoom in ((move, 1.0), (0 * move, _TRIAL_ZOOM))
            ]
            latents = torch.cat([latent, latent + generator.geometry_change(torch.stack(changes))])
            yield _Trial(point.numpy(), move.numpy()[0], latents)

    def _gains_of(self, trial: _Trial) -> tuple[float, float]:
        """Return the fractions of a trial's drag and of its zoom that came about."""
        moved, zoomed = self._flows(trial.latents[:1], trial.latents[1:])
        along = sample(moved, trial.point)[0] @ trial.move / _TRIAL_MOVE**2
        return along, sample(log_expansion(zoomed), trial.point)[0] / math.log(_TRIAL_ZOOM)

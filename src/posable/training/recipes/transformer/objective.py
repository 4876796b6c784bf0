"""The latent transformer's objective (section 3.2): predict a change of the latent from the motion that it causes."""

import copy
import math
import time
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel, model_validator
from torch import Tensor
from torch.nn import functional as F

from posable.core.model import Model
from posable.core.pictures import sheet, to_images
from posable.models.transformer import ridge
from posable.models.transformer.network import LatentTransformer
from posable.perception.flow import WORKING_SIZE, Estimator, dis_flow, log_expansion, sample
from posable.perception.raft import Raft
from posable.pose.feature_maps import cell_centres
from posable.pose.quick_pictures import quick_pictures
from posable.pose.space import pose_space
from posable.training import distributed
from posable.training.callbacks.dispatch import task
from posable.training.objective import Losses, Objective, Stateful, Step, seeded
from posable.training.options import Flow, Inputs
from posable.training.recipes.transformer.examples import Examples, as_drags, examples_of
from posable.training.recipes.transformer.pairs import (
    Flows,
    Pairs,
    Pool,
    observe,
    optical_flows,
    perturbations,
    random_start,
)

_GRID = 16
_RANDOM_POINTS = 64  # for each latent, to choose subsets from
_TRIAL_MOVE = 0.05
_TRIAL_ZOOM = 1.1
_TILE_SIZE = 256
_STORED_NATURAL_MOTIONS = 24


class _Trial(NamedTuple):
    point: np.ndarray  # [1, 2]
    move: np.ndarray  # [2]
    latents: Tensor  # the start, after the drag, and after the zoom


class TransformerHyperparameters(BaseModel, frozen=True, extra="forbid"):
    """The transformer's hyperparameters. The defaults are the paper's; docs/transformer.md explains the others."""

    flow: Flow = "dis"
    inputs: Inputs = "grid"
    psi: float = 0.3
    psi_spread: float = 0.0  # each latent's psi is drawn evenly from within this of `psi`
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
    as_drags: bool = False  # examples are scaled as a drag is, and most have no z
    # The fraction of the loss that weighs each error by how much it would change the picture.
    motion_fraction: float = 0.0
    sketches: bool = False  # the flow is read from `quick_pictures`, since a large generator draws too few pairs
    measured_latents: int = 200  # for sigma_f, sigma_e and any ridge regression
    trial_drags: int = 16  # for beta

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        """Let a stored run that made its pairs from features go on with sketches. Its pool keeps its shape."""
        if not isinstance(stored, dict) or "feature_flow" not in stored:
            return stored
        fields = dict(stored)
        fields["sketches"] = fields.pop("feature_flow")
        fields["as_drags"] = fields.pop("expected_changes", False)
        if fields.pop("natural_motions", False):
            fields["perturbations"] = _STORED_NATURAL_MOTIONS
        return fields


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
        draw = partial(quick_pictures, model.generator) if hp.sketches else model.synthesize
        self._flows: Flows = partial(optical_flows, draw, estimator)
        self._extent = torch.tensor(model.size) / model.resolution
        # The mean square of a change's values (equation 3), divided by that of a row's about its centre.
        self._variance = (1 + hp.psi**2 + hp.psi_spread**2 / 3) * hp.phi**2
        self._pool = Pool(hp.pool, like=self._new_pairs(torch.Generator()))
        self._sizes = hp.subset_sizes if hp.inputs == "subsets" else (_GRID**2,) * len(hp.subset_sizes)
        self._metric = self._change_metric() if hp.motion_fraction else None

    def checkpointed(self) -> dict[str, Stateful]:
        return {"transformer": self.transformer, "optimizer": self.optimizer, "pool": self._pool}

    def prepare(self, deadline: float, most_latents: float = math.inf) -> None:
        """Measure sigma_f and sigma_e, the means of each pair's largest flow and expansion, until the deadline.

        Any ridge regression is fitted to the same pairs.
        """
        count = int(min(self.hp.measured_latents, most_latents))
        grid = _grid(ridge.SIDE)
        peaks: list[Tensor] = []
        features: list[Tensor] = []
        motions: list[Tensor] = []
        changes: list[Tensor] = []
        with task("measuring motion", count) as advance:
            while not peaks or (len(peaks) < count and time.monotonic() < deadline):
                pairs = self._new_pairs(torch.default_generator, grid)
                motions.append(pairs.motion[-len(grid) :].transpose(0, 1))
                changes.append(pairs.changes)
                pairs = pairs.at(slice(-len(grid)))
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
        if self.transformer.ridge is not None:
            self.transformer.ridge.fit(torch.cat(motions) / self._sigmas, torch.cat(changes) / scales.row)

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

        They are measured by trials, unless it was trained on drags. Trials include points that hardly ever move, so
        they would make it overshoot at the others.
        """
        transformer = copy.deepcopy(self.transformer)
        scales = transformer.scales
        scales.beta.copy_(1 / scales.sigma_f)
        scales.gamma.copy_(1 / scales.sigma_e)
        if not self.hp.as_drags:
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
        """Return the loss on pairs that are never trained on, as a fraction of that of predicting no change."""
        random = seeded(0)
        rounds = math.ceil(self._held_out.capacity / self.hp.batch)
        batches = [self._examples(self._held_out, size, random) for size in self._sizes * rounds]
        return float(sum(map(self._error, batches)) / sum(self._size_of(each.changes) for each in batches))

    @cached_property
    def _held_out(self) -> Pool:
        random = torch.Generator().manual_seed(1)
        pairs = [self._new_pairs(random) for _ in range(math.ceil(self.hp.trial_drags / self.hp.perturbations))]
        pool = Pool(len(pairs), like=pairs[0])
        for each in pairs:
            pool.add(each)
        return pool

    @property
    def _sigmas(self) -> Tensor:
        scales = self.transformer.scales
        return torch.stack([scales.sigma_f, scales.sigma_f, scales.sigma_e])

    def _new_pairs(self, random: torch.Generator, *more_points: Tensor) -> Pairs:
        hp = self.hp
        generator = self.model.generator
        offset = 2 * float(torch.rand((), generator=random)) - 1 if hp.psi_spread else 0
        start, label = random_start(generator, hp.psi + offset * hp.psi_spread, random)
        changes = perturbations(generator, start, label, hp.perturbations, hp.phi, random)
        points = _grid(_GRID) if hp.inputs == "grid" else torch.rand(_RANDOM_POINTS, 2, generator=random)
        points = torch.cat([points * self._extent, *more_points])
        return observe(generator, self._flows, start, changes, points, self.transformer.feature_size)

    def _examples(self, pool: Pool, size: int, random: torch.Generator) -> Examples:
        examples = examples_of(pool.choose(self.hp.batch, random), self._sigmas, size, self.hp.blend, random)
        return as_drags(examples, random) if self.hp.as_drags else examples

    def _error(self, examples: Examples) -> Tensor:
        *inputs, changes, alpha = examples
        return self._size_of(alpha * self.transformer(*inputs) - changes)

    def _size_of(self, errors: Tensor) -> Tensor:
        """Return the L2 loss of errors [B, slots, width], scaled so that an example's whole change scores about 1."""
        errors = errors / (self.hp.blend or 1)
        plain = (errors / self.transformer.scales.row).square().mean() / self._variance
        if self._metric is None:
            return plain
        return plain.lerp((errors.flatten(1) @ self._metric.T).square().mean(), self.hp.motion_fraction)

    def _change_metric(self) -> Tensor:
        """Return the pose space's change metric [measures, slots * width], under which a pair's change measures 1."""
        generator = self.model.generator
        space = pose_space(generator)
        slopes = generator.geometry_rows(space.offsets.per_column(space.statistics.change_metric)).nan_to_num(0, 0, 0)
        mean_square = self._variance * (slopes @ space.offsets.axes.T).square().sum((1, 2)).mean()
        return slopes.flatten(1) / mean_square.sqrt().clamp(min=1e-12)

    def _trials(self, transformer: LatentTransformer, count: int) -> Iterator[_Trial]:
        """Drag and zoom one point of each of `count` pictures, which are the same on every call."""
        generator = self.model.generator
        random = torch.Generator().manual_seed(0)
        for _ in range(count):
            latent, _ = random_start(generator, self.hp.psi, random)
            point = (0.25 + 0.5 * torch.rand(1, 2, generator=random)) * self._extent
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


def _grid(side: int) -> Tensor:
    """Return the centres [side * side, 2] of a grid's cells over the unit square."""
    return cell_centres((side, side), torch.device("cpu"))

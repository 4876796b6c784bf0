"""LC-GAN, section 4.2: pairs of pictures that should differ in viewpoint alone, or in appearance alone."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.terminal import progress_bar
from posable.evaluate import figures
from posable.evaluate.distances import unit_distance
from posable.evaluate.report import Report, Row, means_of
from posable.evaluate.sampling import Candidate, draw_seeds, images_of, latents_of
from posable.perception.dinov2 import DinoV2, matches
from posable.perception.face_mesh import FaceMesh
from posable.perception.faces import ArcFace, yaw_of
from posable.pose.direction_flow import direction_flows

_SHOWN = 5
_TRIAL_PICTURES = 4
_DIRECTIONS_PER_BATCH = 8

Change = Callable[[Tensor, Tensor], Tensor]  # maps a latent and an unrelated one to the second latent of the pair


class ImageFeatures(NamedTuple):
    """What the networks of `PairMetrics` find in one image."""

    cls: Tensor  # DINOv2's class token
    patches: Tensor  # DINOv2's patch tokens
    mesh: np.ndarray | None  # face landmarks, as fractions of the width and the height
    yaw: float  # the head's turn in degrees, or NaN without a face
    person: np.ndarray | None  # ArcFace's embedding


@dataclass(frozen=True)
class PairMetrics:
    """Measures how much the subject changed between two images, and how far it moved.

    Both tables report both, because a change that does nothing would score best on either alone.
    """

    dinov2: DinoV2
    mesh: FaceMesh | None = None
    arcface: ArcFace | None = None

    def read(self, image: Image.Image) -> ImageFeatures:
        tokens = self.dinov2.tokens([image])
        mesh = self.mesh.find(np.asarray(image.convert("RGB"))) if self.mesh else None
        if mesh is None:
            return ImageFeatures(tokens.cls, tokens.patches[0], None, math.nan, None)
        person = self.arcface(image, mesh) if self.arcface else None
        return ImageFeatures(tokens.cls, tokens.patches[0], mesh[:, :2] / image.size, yaw_of(mesh), person)

    def compare(self, first: ImageFeatures, second: ImageFeatures, size: tuple[int, int]) -> dict[str, float]:
        """Return one pair's metrics, in the pixels of a picture of this size. Those of a missing face are NaN."""
        here, there = matches(first.patches, second.patches)
        found = {
            "dinov2_distance": float(unit_distance(first.cls, second.cls)),
            "matched_distance": float(((there - here) * torch.tensor(size)).norm(dim=1).mean()),
        }
        if self.mesh:
            found |= {"face_found": 0.0, "landmark_distance": math.nan, "yaw_change": abs(first.yaw - second.yaw)}
            if first.mesh is not None and second.mesh is not None:
                lengths = np.linalg.norm((first.mesh - second.mesh) * size, axis=1)
                found |= {"face_found": 1.0, "landmark_distance": float(lengths.mean())}
        if self.arcface:
            found |= {"arcface_distance": math.nan, "same_person": math.nan}
            if first.person is not None and second.person is not None:
                distance = float(np.linalg.norm(first.person - second.person))
                found |= {"arcface_distance": distance, "same_person": float(distance < 1)}
        return found


def identity(
    candidates: Sequence[Candidate],
    metrics: PairMetrics,
    *,
    samples: int,
    seed: int,
    truncation: float = 1.0,
    viewpoints: Sequence[int | None] = (),
) -> Report:
    """Resample only the viewpoint direction, and measure the change of identity (Table 2 and Figure 7).

    `viewpoints` gives each candidate's geometry direction. The default is the one that causes the most optical flow.
    """
    changes = {}
    sliders = {"random": "all"}
    for index, candidate in enumerate(candidates):
        moves = candidate.directions("geometry").moves
        axis = viewpoints[index] if viewpoints else None
        if axis is None:
            axis = int(mean_motions(candidate.model, moves).argmax())
        elif not 0 <= axis < len(moves):
            raise PosableError(f"The viewpoint of {candidate.method} must be from 0 to {len(moves) - 1}, not {axis}.")
        changes[candidate.method] = resampling(moves, [axis])
        sliders[candidate.method] = f"geometry {axis}"
    plotted = ("dinov2_distance", "arcface_distance")
    report = _compare(candidates, changes, metrics, draw_seeds(seed, samples, 2), truncation, plotted)
    rows = [{"method": row["method"], "slider": sliders[str(row["method"])], **row} for row in report.rows]
    return Report(rows, report.draw)


def layout(
    candidates: Sequence[Candidate], metrics: PairMetrics, *, samples: int, seed: int, truncation: float = 1.0
) -> Report:
    """Resample the appearance, and measure how far things move (Table 3 and Figure 8)."""
    changes = {candidate.method: new_appearance(candidate) for candidate in candidates}
    plotted = ("matched_distance", "landmark_distance")
    return _compare(candidates, changes, metrics, draw_seeds(seed, samples, 2), truncation, plotted)


def new_appearance(candidate: Candidate) -> Change:
    """Return a `Change` that takes the other latent's appearance. For SeFa, that is the part along its directions."""
    if candidate.uses_sefa:
        return resampling(moves := candidate.directions("appearance").moves, range(len(moves)))
    return lambda latent, other: other.where(candidate.model.generator.columns_of("appearance"), latent)


def resampling(moves: Tensor, chosen: Sequence[int]) -> Change:
    """Return a `Change` that gives a latent the other latent's coordinates along the chosen directions."""
    readout = torch.linalg.pinv(moves.cpu().double(), rtol=1e-6).float().to(moves.device)[:, chosen]
    return lambda latent, other: latent + (other - latent) @ readout @ moves[list(chosen)]


def mean_motions(model: Model, moves: Tensor) -> np.ndarray:
    """Return the mean length of the optical flow that each direction causes, over a few fixed pictures."""
    lengths = np.zeros(len(moves))
    for latent in latents_of(model, range(_TRIAL_PICTURES), 0.7).split(1):
        flows = torch.cat([direction_flows(model, latent, batch).flows for batch in moves.split(_DIRECTIONS_PER_BATCH)])
        lengths += flows.norm(dim=3).mean((1, 2)).numpy()
    return lengths / _TRIAL_PICTURES


def _compare(
    candidates: Sequence[Candidate],
    changes: Mapping[str, Change],
    metrics: PairMetrics,
    seeds: np.ndarray,
    truncation: float,
    plotted: Sequence[str],
) -> Report:
    """Measure each candidate's pairs, and unrelated pairs of the first model as the row "random".

    All lengths are in the first model's pixels.
    """
    found: dict[str, list[dict[str, float]]] = {method: [] for method in ("random", *changes)}
    shown: dict[str, list[figures.Tile]] = {method: [] for method in found}
    with progress_bar("pairs", len(seeds)) as advance:
        for index, pair in enumerate(seeds):
            for candidate in candidates:
                latent, other = latents_of(candidate.model, pair, truncation, alike=True).split(1)
                seconds = {candidate.method: changes[candidate.method](latent, other)}
                if candidate is candidates[0]:
                    seconds["random"] = other
                first, *images = images_of(candidate.model, torch.cat([latent, *seconds.values()]))
                features = metrics.read(first)
                for method, image in zip(seconds, images, strict=True):
                    found[method].append(metrics.compare(features, metrics.read(image), candidates[0].model.size))
                    shown[method] += [figures.Tile(first), figures.Tile(image)] if index < _SHOWN else []
            advance(1)

    def draw() -> "figures.Figure":
        names = [name for name in plotted if name in found["random"][0]]
        sheet = figures.Sheet("The first pairs", list(shown.items()), ["first", "second"] * min(_SHOWN, len(seeds)))
        figure, plots = figures.page(len(names), [sheet])
        for axes, name in zip(plots, names, strict=True):
            figures.histograms(axes, name, {method: [pair[name] for pair in pairs] for method, pairs in found.items()})
        return figure

    rows: list[Row] = [{"method": method, "samples": len(seeds), **means_of(pairs)} for method, pairs in found.items()]
    return Report(rows, draw)

"""LC-GAN, section 4.2: pairs of pictures that should differ in viewpoint alone, or in appearance alone."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.terminal import progress_bar
from posable.evaluate import figures
from posable.evaluate.distances import unit_distance
from posable.evaluate.report import Report, Row, means_of
from posable.evaluate.sampling import Subject, draw_seeds, images_of, latents_of
from posable.perception.dinov2 import DinoV2, matches
from posable.perception.faces import ArcFace, FaceMesh
from posable.perception.flow import dis_flow

_SHOWN = 5
_TRIAL_PICTURES, _TRIAL_FLOW_SIZE = 4, 64

Change = Callable[[Tensor, Tensor], Tensor]  # a latent and an unrelated one, to the second latent of the pair


class Reading(NamedTuple):
    whole: Tensor
    parts: Tensor
    mesh: np.ndarray | None  # as shares of the width and the height
    person: np.ndarray | None


@dataclass(frozen=True)
class Judge:
    """Both tables say how much the subject changed and how far it moved: a change that does nothing wins either."""

    dinov2: DinoV2
    mesh: FaceMesh | None = None
    arcface: ArcFace | None = None

    def read(self, image: Image.Image) -> Reading:
        whole, parts = self.dinov2.tokens([image])
        mesh = self.mesh(image) if self.mesh else None
        person = self.arcface(image, mesh) if self.arcface and mesh is not None else None
        return Reading(whole, parts[0], None if mesh is None else mesh / image.size, person)

    def compare(self, first: Reading, second: Reading, size: tuple[int, int]) -> dict[str, float]:
        """Lengths are in the pixels of a picture of this size. NaN where either has no face."""
        here, there = matches(first.parts, second.parts)
        found = {
            "dinov2_distance": float(unit_distance(first.whole, second.whole)),
            "matched_distance": float(((there - here) * torch.tensor(size)).norm(dim=1).mean()),
        }
        if self.mesh:
            found |= {"face_found": 0.0, "landmark_distance": math.nan}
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
    subjects: Sequence[Subject],
    judge: Judge,
    *,
    samples: int,
    seed: int,
    truncation: float = 1.0,
    viewpoints: Sequence[int | None] = (),
) -> Report:
    """Table 2 and Figure 7: only the viewpoint component is drawn again. `viewpoints` names each subject's."""
    changes, sliders = {}, {"random": "all"}
    for index, subject in enumerate(subjects):
        moves, axis = subject.directions("geometry").moves, viewpoints[index] if viewpoints else None
        if axis is None:
            axis = int(motions(subject.model, moves).argmax())
        elif not 0 <= axis < len(moves):
            raise PosableError(f"The viewpoint of {subject.method} must be from 0 to {len(moves) - 1}, not {axis}.")
        changes[subject.method], sliders[subject.method] = redrawing(moves, [axis]), f"geometry {axis}"
    plotted = ("dinov2_distance", "arcface_distance")
    report = _compare(subjects, changes, judge, draw_seeds(seed, samples, 2), truncation, plotted)
    rows = [{"method": row["method"], "slider": sliders[str(row["method"])], **row} for row in report.rows]
    return Report(rows, report.draw)


def layout(subjects: Sequence[Subject], judge: Judge, *, samples: int, seed: int, truncation: float = 1.0) -> Report:
    """Table 3 and Figure 8: all of the appearance is drawn again; for SeFa, the part along its directions."""

    def change_for(subject: Subject) -> Change:
        if subject.method == "sefa":
            return redrawing(moves := subject.directions("appearance").moves, range(len(moves)))
        return lambda latent, other: other.where(subject.model.generator.columns_of("appearance"), latent)

    changes = {subject.method: change_for(subject) for subject in subjects}
    plotted = ("matched_distance", "landmark_distance")
    return _compare(subjects, changes, judge, draw_seeds(seed, samples, 2), truncation, plotted)


def redrawing(moves: Tensor, chosen: Sequence[int]) -> Change:
    """The chosen directions take the other latent's values."""
    readout = torch.linalg.pinv(moves.cpu().double(), rtol=1e-6).float().to(moves.device)[:, chosen]
    return lambda latent, other: latent + (other - latent) @ readout @ moves[list(chosen)]


def motions(model: Model, moves: Tensor) -> np.ndarray:
    """How far each direction moves a few fixed pictures, by optical flow."""
    lengths = np.zeros(len(moves))
    for latent in latents_of(model, range(_TRIAL_PICTURES), 0.7).split(1):
        (before,) = images_of(model, latent)
        for index, move in enumerate(moves):
            flow = dis_flow(before, images_of(model, latent + move)[0], _TRIAL_FLOW_SIZE)
            lengths[index] += np.linalg.norm(flow, axis=2).mean() / _TRIAL_PICTURES
    return lengths


def _compare(
    subjects: Sequence[Subject],
    changes: Mapping[str, Change],
    judge: Judge,
    seeds: np.ndarray,
    truncation: float,
    plotted: Sequence[str],
) -> Report:
    """The row "random" has unrelated pictures of the first model, in whose pixels all lengths are."""
    found: dict[str, list[dict[str, float]]] = {method: [] for method in ("random", *changes)}
    shown: dict[str, list[figures.Tile]] = {method: [] for method in found}
    with progress_bar("pairs", len(seeds)) as advance:
        for index, pair in enumerate(seeds):
            for subject in subjects:
                latent, other = latents_of(subject.model, pair, truncation, alike=True).split(1)
                seconds = {subject.method: changes[subject.method](latent, other)}
                if subject is subjects[0]:
                    seconds["random"] = other
                first, *images = images_of(subject.model, torch.cat([latent, *seconds.values()]))
                reading = judge.read(first)
                for method, image in zip(seconds, images, strict=True):
                    found[method].append(judge.compare(reading, judge.read(image), subjects[0].model.size))
                    shown[method] += [figures.Tile(first), figures.Tile(image)] if index < _SHOWN else []
            advance(1)

    def draw() -> Figure:
        names = [name for name in plotted if name in found["random"][0]]
        sheet = figures.Sheet("The first pairs", list(shown.items()), ["first", "second"] * min(_SHOWN, len(seeds)))
        figure, plots = figures.page(len(names), [sheet])
        for axes, name in zip(plots, names, strict=True):
            figures.histograms(axes, name, {method: [pair[name] for pair in pairs] for method, pairs in found.items()})
        return figure

    rows: list[Row] = [{"method": method, "samples": len(seeds), **means_of(pairs)} for method, pairs in found.items()]
    return Report(rows, draw)

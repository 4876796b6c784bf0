"""Measures each latent direction's eigenvalue and its effect on the picture (LC-GAN, Figures 9 and 10)."""

import numpy as np
import torch
from torch import Tensor

from posable.core.generator import KINDS
from posable.core.model import Model
from posable.core.pictures import without_alpha
from posable.core.terminal import progress_bar
from posable.evaluate import figures
from posable.evaluate.report import Estimate, Report, Row, jackknife, mean_of
from posable.evaluate.sampling import draw_seeds, images_of, latents_of

_IN_USE = 0.1  # of the largest effect of that kind
_SHOWN = 4
_STEPS = (-3, -2, -1, 0, 1, 2, 3)


def spectrum(model: Model, *, samples: int, seed: int, truncation: float = 1.0) -> Report:
    """Report a summary row for geometry and for appearance, and then a row for each direction, strongest first.

    Later layers can undo any eigenvalue, so use is judged by the effect: the root mean square change of the picture,
    in -1..1, for one standard deviation.
    """
    generator = model.generator
    seeds = draw_seeds(seed, samples)[:, 0]
    method = generator.family
    moves = {kind: generator.directions(kind).moves for kind in KINDS}
    summaries = list[Row]()
    details = list[Row]()
    strongest = dict[str, Tensor]()
    for kind in KINDS:
        effects = np.empty((samples, len(moves[kind])))
        with progress_bar(kind, samples) as advance:
            for index in range(samples):
                effects[index] = _effects(model, latents_of(model, seeds[index : index + 1], truncation), moves[kind])
                advance(1)
        means = effects.mean(0)
        eigenvalues = generator.eigenvalues(kind).tolist()
        summaries.append(
            {
                "method": method,
                "kind": kind,
                "samples": samples,
                "dimensions": len(means),
                "in_use": int((means > _IN_USE * means.max()).sum()),
                "effective": _effective_dimensions(effects),
            }
        )
        order = np.argsort(-means, kind="stable").tolist()
        for axis in order:
            figures_of_axis: Row = {"eigenvalue": eigenvalues[axis], "effect": mean_of(effects[:, axis])}
            details.append({"method": method, "kind": kind, "axis": axis, **figures_of_axis})
        strongest |= {f"{kind} {axis}": moves[kind][axis] for axis in order[:_SHOWN]}
    return Report(summaries + details, lambda: _draw(model, latents_of(model, seeds[:1], 0.7), details, strongest))


def _effects(model: Model, latent: Tensor, moves: Tensor) -> np.ndarray:
    """Return the root mean square change of one latent's picture under each direction."""
    before = without_alpha(model.synthesize(latent))
    afters = (without_alpha(model.synthesize(latent + batch)) for batch in moves.split(8))
    changes = ((after - before).square().mean((1, 2, 3)) for after in afters)
    return torch.cat(list(changes)).sqrt().cpu().numpy()


def _effective_dimensions(effects: np.ndarray) -> Estimate:
    """Return the participation ratio of the squared effects: n if n directions are equally strong and the rest idle."""

    def ratio(means: np.ndarray) -> float:
        return float((means**2).sum() ** 2 / max((means**4).sum(), 1e-300))

    return jackknife(ratio(effects.mean(0)), [ratio(rest) for rest in (effects.sum(0) - effects) / (len(effects) - 1)])


def _draw(model: Model, latent: Tensor, details: list[Row], strongest: dict[str, Tensor]) -> "figures.Figure":
    steps = latent.new_tensor(_STEPS)[:, None]
    rows = [(name, [*map(figures.Tile, images_of(model, latent + steps * move))]) for name, move in strongest.items()]
    sheet = figures.Sheet("The strongest directions, in standard deviations", rows, [f"{step:+}" for step in _STEPS])
    figure, (learned, seen) = figures.page(2, [sheet])
    for kind in KINDS:
        of_kind = [row for row in details if row["kind"] == kind]
        learned.plot(np.sort(figures.column("eigenvalue", of_kind))[::-1], ".-", label=kind)
        figures.curve(seen, range(len(of_kind)), "effect", of_kind, kind)
    learned.set(xlabel="rank", ylabel="eigenvalue", yscale="log")
    seen.set(xlabel="rank", ylabel="effect on the picture", ylim=0)
    learned.legend()
    return figure

"""Measures how well the latent transformer recovers a picture from a few motion vectors (its paper, 4.2 to 4.4)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.core.pictures import to_images
from posable.core.terminal import progress_bar
from posable.editor import Editor
from posable.evaluate import figures
from posable.evaluate.distances import frechet_distance
from posable.evaluate.features import Features, Network
from posable.evaluate.report import Report, Row, means_of
from posable.evaluate.sampling import SEFA_DIRECTIONS, draw_seeds, label_for, latents_of
from posable.evaluate.search import Search, Target
from posable.perception.flow import WORKING_SIZE, dis_flow, sample
from posable.perception.lpips import Lpips
from posable.pose.directions import latentclr, sefa

INPUTS = (1, 2, 4, 8, 16, 32)
_LATENTCLR_DIRECTIONS = 100
_REACH = 3  # of a slider, in standard deviations of the perturbation
_FRECHET_NAMES = {"dinov2": "dinov2_frechet", "clean-inception": "clean_fid"}
# Drags for the sheets, as fractions of the picture's sides: starts, then ends. One that stays is a pin.
_GESTURES = (
    ([(0.5, 0.6)], [(0.58, 0.6)]),
    ([(0.5, 0.8), (0.36, 0.5), (0.64, 0.5)], [(0.56, 0.8), (0.36, 0.5), (0.64, 0.5)]),
    ([(0.35, 0.55), (0.65, 0.55)], [(0.35, 0.5), (0.65, 0.6)]),
)
_STARTS = ((0.25, 0.25), (0.75, 0.25), (0.5, 0.55), (0.25, 0.75), (0.75, 0.75))


class Entry(NamedTuple):
    """The key of one row of the table."""

    method: str
    variant: str  # a search, or the name of another model's transformer
    inputs: int = 0


METHODS = {
    **{f"transformer-{count}": Entry("transformer", "", count) for count in INPUTS},
    **{f"{name}-{search}": Entry(name, search) for name in ("sefa", "latentclr") for search in ("random", "greedy")},
}
_RIVAL = METHODS["sefa-greedy"]  # the paper's best baseline


def transformer_table(
    model: Model,
    networks: list[Network],
    *,
    samples: int,
    seed: int,
    psi: float,
    phi: float,
    methods: Sequence[str] = (),
    others: Mapping[str, Model] | None = None,
    exhaustive: bool = False,
) -> Report:
    """Compare the transformer, given 1 to 32 motion vectors, with searches over SeFa's and LatentCLR's directions.

    This is the paper's Table 1 and Figure 5. `others` are the same generator with other transformers, for its Figures
    7 and 9. `methods` are keys of `METHODS`, and by default all of them.
    """
    generator = model.generator
    variants = _variants(model, others or {})
    for name, value in {"psi": psi, "phi": phi}.items():
        if not 0 < value <= 1:
            raise PosableError(f"--{name} must be above 0 and at most 1, not {value}.")
    if unknown := [name for name in methods if name not in METHODS]:
        raise PosableError(f"There is no --method {unknown[0]!r}. Choose from: {', '.join(METHODS)}.")
    chosen = [entry for name, entry in METHODS.items() if name in methods or not methods]
    counts = [entry.inputs for entry in chosen if entry.inputs]
    lpips = Lpips(generator.device, generator.compute_dtype)
    searches = _searches(model, [entry for entry in chosen if not entry.inputs], seed, exhaustive)
    errors: dict[Entry, list[dict[str, float]]] = defaultdict(list)
    features: dict[tuple[Entry | None, str], Features] = defaultdict(Features)  # None is the wanted pictures
    seeds = draw_seeds(seed, samples, 1 + len(generator.slots_of("geometry")))
    with progress_bar("pairs", samples) as advance:
        for of_pair in seeds:
            before, after = perturbed_pair(model, of_pair, psi, phi)
            target = Target(model, lpips, after)
            unedited = target.score(before)
            flow = flow_between(unedited.picture, target.picture)
            answers = transformed(variants, before, flow, counts, _random_for(of_pair[0]))
            results = {Entry("none", ""): unedited} | {entry: target.score(each) for entry, each in answers.items()}
            for entry, search in searches.items():
                results[entry] = search(before, target, _REACH * phi, _random_for(of_pair[1]))
            for entry, (picture, distance) in results.items():
                # Pairs differ far more than methods do, so only the paired difference can tell methods apart.
                paired = {"lpips_over_sefa": distance - results[_RIVAL].lpips} if _RIVAL in results else {}
                errors[entry].append(
                    {"mse": float((picture - target.picture).square().mean()), "lpips": distance} | paired
                )
            images = to_images(torch.cat([target.picture, *(each.picture for each in results.values())]))
            for network in networks:
                for key, row in zip([None, *results], network(images), strict=True):
                    features[key, network.name].append(row[None])
            advance(1)
    rows: list[Row] = [
        {**entry._asdict(), "samples": samples, **means_of(found)}
        | {_FRECHET_NAMES[n.name]: frechet_distance(features[entry, n.name], features[None, n.name]) for n in networks}
        for entry, found in errors.items()
    ]
    return Report(rows, lambda: _draw(rows, variants, searches, lpips, seeds[:, 0].tolist()))


def perturbed_pair(model: Model, seeds: np.ndarray, psi: float, phi: float) -> tuple[Tensor, Tensor]:
    """Sample a pair of latents by equations 2 and 3, from one seed for the picture and one for each geometry slot."""
    generator = model.generator
    drawn = latents_of(model, seeds, 1.0, alike=True)
    before = generator.mean_latent().lerp(drawn[:1], psi)
    towards = generator.geometry_rows(drawn[1:])[None, :, 0]
    return before, before + generator.geometry_change(phi * (towards - generator.geometry_rows(before)))


def _variants(model: Model, others: Mapping[str, Model]) -> dict[str, Model]:
    """Return the model with each transformer in turn, by name. Its own has the empty name."""
    for name, each in {"This model": model, **others}.items():
        if each.transformer is None:
            raise PosableError(f"{name} has no latent transformer. Add one with posable train-transformer.")
        if identity_of(each.generator) != identity_of(model.generator):
            raise PosableError(f"{name} has another generator. --compare takes transformers of the same one.")
    return {"": model} | {name: replace(model, transformer=each.transformer) for name, each in others.items()}


def _searches(model: Model, entries: list[Entry], seed: int, exhaustive: bool) -> dict[Entry, Search]:
    finders = {
        "sefa": lambda: sefa(model.generator, "geometry", SEFA_DIRECTIONS),
        "latentclr": lambda: latentclr(model.generator, "geometry", _LATENTCLR_DIRECTIONS, seed=seed),
    }
    moves = {name: finders[name]().moves for name in {entry.method for entry in entries}}
    return {entry: Search(moves[entry.method], entry.variant == "greedy", exhaustive) for entry in entries}


def _random_for(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(int(seed))


def flow_between(first: Tensor, second: Tensor) -> np.ndarray:
    """Return the optical flow between two pictures [1, C, H, W], as the transformer's training measures it."""
    before, after = to_images(torch.cat([first, second]))
    return dis_flow(before, after, min(max(before.size), WORKING_SIZE))


def transformed(
    variants: Mapping[str, Model], before: Tensor, flow: np.ndarray, counts: Sequence[int], random: torch.Generator
) -> dict[Entry, Tensor]:
    """Return the latent that each transformer predicts from a flow at the first K of 32 random points, for each K."""
    model = variants[""]
    generator = model.generator
    places = torch.rand(max(INPUTS), 2, generator=random).numpy() * model.size / model.resolution
    points = before.new_tensor(places)
    moves = before.new_tensor(sample(flow, places))
    answers = {}
    for name, variant in variants.items():
        assert variant.transformer is not None
        rows = generator.geometry_rows(before)[0]
        features = generator.features(before, variant.transformer.feature_size)[0]
        for count in counts:
            change = variant.transformer.propose(rows, features, points[:count], moves[:count], 1.0)
            change = change / variant.transformer.drag_gain  # as in the paper, beta is only for a user's drags
            answers[Entry("transformer", name, count)] = before + generator.geometry_change(change[None])
    return answers


def _draw(
    rows: list[Row], variants: Mapping[str, Model], searches: Mapping[Entry, Search], lpips: Lpips, seeds: list[int]
) -> "figures.Figure":
    names = [name for name in ("mse", "lpips", *_FRECHET_NAMES.values()) if name in rows[0]]
    sheets = [_imitations(variants[""], searches, lpips, seeds), _starting_points(variants, seeds[0])]
    figure, plots = figures.page(len(names), sheets)
    counts = sorted({row["inputs"] for row in rows if isinstance(row["inputs"], int)} - {0})
    levels = [row for row in rows if row["method"] != "transformer"]
    for axes, name in zip(plots, names, strict=True):
        for variant in variants:
            curve = [row for row in rows if (row["method"], row["variant"]) == ("transformer", variant)]
            if counts:
                figures.curve(axes, counts, name, curve, f"transformer {variant}")
        for index, (row, value) in enumerate(zip(levels, figures.column(name, levels)[0], strict=True)):
            axes.axhline(value, color=f"C{9 - index}", linestyle="--", label=f"{row['method']} {row['variant']}")
        axes.set(xscale="log", xlabel="inputs", title=name)
        axes.set_xticks(INPUTS, [*map(str, INPUTS)])
        axes.minorticks_off()
    plots[-1].legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _dragged(model: Model, seed: int, starts: np.ndarray, ends: np.ndarray) -> tuple[figures.Tile, Tensor, Editor]:
    """Drag a seed with the transformer. Return its first picture with the drag marked, its latent, and the editor."""
    editor = Editor(model, seed, label=label_for(model, seed))
    stays = (starts == ends).all(1)
    marked = figures.Tile(editor.image, starts, ends)
    latent = editor.latent
    editor.drag(list(zip(starts[~stays], ends[~stays], strict=True)), starts[stays].tolist(), "transformer")
    return marked, latent, editor


def _imitations(model: Model, searches: Mapping[Entry, Search], lpips: Lpips, seeds: list[int]) -> figures.Sheet:
    """Show the transformer's drags beside each baseline's nearest single slider, as in the paper's Figure 6."""
    greedy = {entry.method: search for entry, search in searches.items() if search.is_greedy}
    rows = []
    for seed, gesture in zip(seeds, _GESTURES, strict=False):
        marked, latent, editor = _dragged(model, seed, *np.multiply(gesture, model.size))
        target = Target(model, lpips, editor.latent)
        found = [search(latent, target, _REACH, _random_for(seed)).picture for search in greedy.values()]
        rows.append(("", [marked, *map(figures.Tile, to_images(torch.cat([target.picture, *found])))]))
    return figures.Sheet("Drags, and the nearest that one slider comes", rows, ["input", "transformer", *greedy])


def _starting_points(variants: Mapping[str, Model], seed: int) -> figures.Sheet:
    """Show the same drag from different starting points, as in the paper's Figure 8."""
    rows = []
    for name, model in variants.items():
        starts = np.multiply(_STARTS, model.size)[:, None]
        results = [_dragged(model, seed, start, start + np.multiply((0.08, 0), model.size)) for start in starts]
        rows.append((name or "transformer", [marked._replace(image=editor.image) for marked, _, editor in results]))
    return figures.Sheet("The result of the same drag from different points", rows)

"""Measures how near a model's pictures are to real ones, by FID, KID, precision and recall (LC-GAN, Table 1)."""

from collections.abc import Mapping, Sequence
from itertools import islice

from PIL import Image, ImageOps

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.terminal import progress_bar
from posable.data.sources import Source
from posable.data.survey import Fit
from posable.evaluate import figures
from posable.evaluate.distances import diversity, fraction_in_manifold, frechet_distance, kernel_distance
from posable.evaluate.features import Features, Network
from posable.evaluate.real import RealPictures, trained_fit
from posable.evaluate.report import Report, Row
from posable.evaluate.sampling import Candidate, batches, draw_seeds, images_of, latents_of

_SHOWN = 10
# For each network, the names of the Fréchet distance, the kernel distance, precision and recall, or of the first only.
_NAMES = {
    "inception": ("fid", "kid", "precision", "recall"),
    "clean-inception": ("clean_fid",),
    "dinov2": ("dinov2_frechet", "dinov2_kernel", "dinov2_precision", "dinov2_recall"),
}


def quality(
    candidates: Sequence[Candidate],
    networks: Sequence[Network],
    data: Source | None,
    *,
    samples: int,
    seed: int,
    truncation: float = 1.0,
    fit: Fit | None = None,
) -> Report:
    """Compare each candidate's samples with as many real pictures, which are read at the first model's size.

    With no data, only the samples' diversity is measured. If the data holds twice as many pictures as `samples`, the
    row "real" scores a second set of real pictures, which is the best that a model could do at this count.
    """
    seeds = draw_seeds(seed, samples)[:, 0].tolist()
    model = candidates[0].model
    rows = list[Row]()
    reference = {}
    real = None
    if data is not None:
        mode = "L" if model.generator.channels < 3 else "RGB"
        real = RealPictures(data, model, min(model.size), fit or trained_fit(model), mode, seed)
        reference = {network.name: real.features(network, real.order[:samples]) for network in networks}
        if len(reference["dinov2"]) < 2:
            raise PosableError(f"{data.path} gave fewer than two usable pictures. See posable check.")
    for candidate in candidates:
        rows.append(_row(candidate.method, _sampled(candidate, networks, seeds, truncation), reference))
    if real is not None and len(real.order) >= 2 * samples:
        others = {network.name: real.features(network, real.order[samples : 2 * samples]) for network in networks}
        rows += [_row("real", others, reference)] if len(others["dinov2"]) >= 2 else []
    shown = [(candidate.method, _squares(candidate.model, seeds[:_SHOWN], truncation)) for candidate in candidates]
    if real is not None:
        shown.append(("real", list(islice(real.images(real.order[:samples]), _SHOWN))))
    return Report(rows, lambda: _draw(rows, shown))


def _sampled(
    candidate: Candidate, networks: Sequence[Network], seeds: list[int], truncation: float
) -> dict[str, Features]:
    found = {network.name: Features() for network in networks}
    with progress_bar(candidate.method, len(seeds)) as advance:
        for batch in batches(seeds):
            images = _squares(candidate.model, batch, truncation)
            for network in networks:
                found[network.name].append(network(images))
            advance(len(batch))
    return found


def _squares(model: Model, seeds: list[int], truncation: float) -> list[Image.Image]:
    """Generate the seeds' images, cropped to their central squares as the real ones are."""
    images = images_of(model, latents_of(model, seeds, truncation))
    return [ImageOps.fit(image, (min(image.size),) * 2, Image.Resampling.NEAREST) for image in images]


def _row(method: str, found: Mapping[str, Features], reference: Mapping[str, Features]) -> Row:
    row: Row = {"method": method, "samples": len(found["dinov2"]), "real_pictures": len(reference.get("dinov2", ()))}
    measures = (
        frechet_distance,
        kernel_distance,
        fraction_in_manifold,
        lambda ours, real: fraction_in_manifold(real, ours),
    )
    for network, real in reference.items():
        row |= {name: measure(found[network], real) for name, measure in zip(_NAMES[network], measures, strict=False)}
    return row | {"dinov2_diversity": diversity(found["dinov2"])}


def _draw(rows: list[Row], shown: list[tuple[str, list[Image.Image]]]) -> "figures.Figure":
    wanted = ("fid", "dinov2_frechet", "dinov2_precision", "dinov2_recall", "dinov2_diversity")
    names = [name for name in wanted if name in rows[0]]
    tiles = [(method, [*map(figures.Tile, images)]) for method, images in shown]
    figure, plots = figures.page(len(names), [figures.Sheet("The first samples", tiles)])
    for axes, name in zip(plots, names, strict=True):
        figures.bars(axes, name, rows)
    return figure

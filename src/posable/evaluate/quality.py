"""LC-GAN, Table 1: how near a model's pictures are to real ones."""

from collections.abc import Mapping, Sequence
from itertools import islice

from matplotlib.figure import Figure
from PIL import Image, ImageOps

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.terminal import progress_bar
from posable.data.sources import Source
from posable.data.survey import Fit
from posable.evaluate import figures
from posable.evaluate.distances import diversity, frechet_distance, kernel_distance, share_inside
from posable.evaluate.features import Features, Network
from posable.evaluate.real import RealPictures, trained_fit
from posable.evaluate.report import Report, Row
from posable.evaluate.sampling import Subject, batches, draw_seeds, images_of, latents_of

_SHOWN = 10
# For each network, the names of the Fréchet distance, the kernel distance, precision and recall, or of the first only.
_NAMES = {
    "inception": ("fid", "kid", "precision", "recall"),
    "clean-inception": ("clean_fid",),
    "dinov2": ("dinov2_frechet", "dinov2_kernel", "dinov2_precision", "dinov2_recall"),
}


def quality(
    subjects: Sequence[Subject],
    networks: Sequence[Network],
    data: Source | None,
    *,
    samples: int,
    seed: int,
    truncation: float = 1.0,
    fit: Fit | None = None,
) -> Report:
    """Real pictures are read at the first model's size. Without them there is only the samples' diversity.

    Where there are enough of them, the row "real" scores as many others, which is the best that a model could do.
    """
    seeds, model = draw_seeds(seed, samples)[:, 0].tolist(), subjects[0].model
    rows, reference, real = list[Row](), {}, None
    if data is not None:
        mode = "L" if model.generator.channels == 1 else "RGB"
        real = RealPictures(data, min(model.size), fit or trained_fit(model), mode, seed)
        reference = {network.name: real.features(network, real.order[:samples]) for network in networks}
        if len(reference["dinov2"]) < 2:
            raise PosableError(f"{data.path} gave fewer than two usable pictures. See posable check.")
    for subject in subjects:
        rows.append(_row(subject.method, _sampled(subject, networks, seeds, truncation), reference))
    if real is not None and len(real.order) >= 2 * samples:
        others = {network.name: real.features(network, real.order[samples : 2 * samples]) for network in networks}
        rows += [_row("real", others, reference)] if len(others["dinov2"]) >= 2 else []
    shown = [(subject.method, _squares(subject.model, seeds[:_SHOWN], truncation)) for subject in subjects]
    if real is not None:
        shown.append(("real", list(islice(real.images(real.order[:samples]), _SHOWN))))
    return Report(rows, lambda: _draw(rows, shown))


def _sampled(subject: Subject, networks: Sequence[Network], seeds: list[int], truncation: float) -> dict[str, Features]:
    found = {network.name: Features() for network in networks}
    with progress_bar(subject.method, len(seeds)) as advance:
        for batch in batches(seeds):
            images = _squares(subject.model, batch, truncation)
            for network in networks:
                found[network.name].append(network(images))
            advance(len(batch))
    return found


def _squares(model: Model, seeds: list[int], truncation: float) -> list[Image.Image]:
    """A picture that is not square is cut to its centre, as the real ones are."""
    images = images_of(model, latents_of(model, seeds, truncation))
    return [ImageOps.fit(image, (min(image.size),) * 2, Image.Resampling.NEAREST) for image in images]


def _row(method: str, found: Mapping[str, Features], reference: Mapping[str, Features]) -> Row:
    row: Row = {"method": method, "samples": len(found["dinov2"]), "real_pictures": len(reference.get("dinov2", ()))}
    measures = (frechet_distance, kernel_distance, share_inside, lambda ours, real: share_inside(real, ours))
    for network, real in reference.items():
        row |= {name: measure(found[network], real) for name, measure in zip(_NAMES[network], measures, strict=False)}
    return row | {"dinov2_diversity": diversity(found["dinov2"])}


def _draw(rows: list[Row], shown: list[tuple[str, list[Image.Image]]]) -> Figure:
    wanted = ("fid", "dinov2_frechet", "dinov2_precision", "dinov2_recall", "dinov2_diversity")
    names = [name for name in wanted if name in rows[0]]
    tiles = [(method, [*map(figures.Tile, images)]) for method, images in shown]
    figure, plots = figures.page(len(names), [figures.Sheet("The first samples", tiles)])
    for axes, name in zip(plots, names, strict=True):
        figures.bars(axes, name, rows)
    return figure

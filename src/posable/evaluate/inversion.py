"""Measures the reconstruction error and the elapsed time after each stage of photo inversion, as in ReStyle."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.pictures import to_images, without_alpha
from posable.core.terminal import progress_bar
from posable.data.sources import Source
from posable.evaluate import figures
from posable.evaluate.distances import unit_distance
from posable.evaluate.features import Network
from posable.evaluate.real import RealPictures, trained_fit
from posable.evaluate.report import Report, Row, means_of
from posable.evaluate.sampling import draw_seeds, images_of, latents_of
from posable.perception.lpips import Lpips
from posable.photo.inversion import encode, framed, invert
from posable.photo.source import Photo
from posable.subject.crop import Crop
from posable.subject.frame import Frame

_SHOWN = 4


class Entry(NamedTuple):
    """The key of one row of the table."""

    method: str
    passes: int = 0  # of the encoder

    def __str__(self) -> str:
        return f"encoder {self.passes}" if self.method == "encoder" else self.method


def inversion_table(
    model: Model, network: Network, data: Source | None, *, samples: int, seed: int, tune: bool = True
) -> Report:
    """Invert each photo, and compare every stage's reconstruction with it.

    The photos must be framed like the training set. With no data, the model's own pictures stand in for them.
    """
    generator = model.generator
    lpips = Lpips(generator.device, generator.compute_dtype)
    found: dict[Entry, list[dict[str, float]]] = defaultdict(list)
    shown = list[tuple[str, list[figures.Tile]]]()
    with progress_bar("photos", min(samples, len(data.names)) if data else samples) as advance:
        for image in islice(_photos(model, data, samples, seed), samples):
            photo = Photo(np.asarray(image.convert("RGB")))
            crop = Crop(Frame.around(np.divide(photo.size, 2), np.array(model.size)))
            if not found:
                next(invert(model, photo, crop))  # the networks are loaded once, outside the times
            wanted = without_alpha(framed(generator, photo, crop, model.size))
            images = to_images(wanted)
            target = lpips.embed(wanted)
            features = network(images)
            for entry, drawn, seconds in _stages(model, photo, crop, tune):
                picture = without_alpha(drawn.clamp(-1, 1))
                images += to_images(picture)
                error = float((picture - wanted).square().mean())
                found[entry].append(
                    {
                        "mse": error,
                        "psnr": 10 * math.log10(4 / max(error, 1e-10)),
                        "lpips": float(lpips.distance_to(target, picture)),
                        "dinov2_distance": float(unit_distance(features, network(images[-1:]))),
                        "seconds": seconds,
                    }
                )
            shown += [("", [*map(figures.Tile, images)])] if len(shown) < _SHOWN else []
            advance(1)
    if data is not None and not found:
        raise PosableError(f"{data.path} holds no usable pictures. See posable check.")
    rows: list[Row] = [{**entry._asdict(), "samples": len(each), **means_of(each)} for entry, each in found.items()]
    return Report(rows, lambda: _draw(rows, figures.Sheet("The first photos", shown, ["photo", *map(str, found)])))


def _photos(model: Model, data: Source | None, samples: int, seed: int) -> Iterable[Image.Image]:
    if data is None:
        return (images_of(model, latents_of(model, one, 1.0))[0] for one in draw_seeds(seed, samples))
    # A photo of the model's shape is then exactly the middle of its square.
    fit = trained_fit(model) if model.size[0] == model.size[1] else "pad"
    real = RealPictures(data, model, model.resolution, fit, "RGB", seed)
    # A group at a time, so that no more are cropped than the samples need.
    return (image for at in range(0, len(real.order), samples) for image in real.images(real.order[at : at + samples]))


def _stages(model: Model, photo: Photo, crop: Crop, tune: bool) -> Iterator[tuple[Entry, Tensor, float]]:
    """Yield each stage's reconstruction, with the seconds since the start of its inversion."""
    generator = model.generator
    encoder = model.encoder
    yield Entry("average"), model.synthesize(generator.mean_latent()), 0.0
    if encoder is not None:
        for passes in range(1, encoder.passes + 1):
            shortened = copy.copy(encoder)
            shortened.passes = passes
            began = time.perf_counter()
            picture = model.synthesize(encode(replace(model, encoder=shortened), photo, crop))
            yield Entry("encoder", passes), picture, time.perf_counter() - began
    for stage, picture, seconds in _descents(model, photo, crop, tune):
        yield Entry(stage, encoder.passes if encoder else 0), picture, seconds
    if encoder is not None:
        ((_, picture, seconds),) = _descents(replace(model, encoder=None), photo, crop, tune=False)
        yield Entry("no-encoder"), picture, seconds


def _descents(model: Model, photo: Photo, crop: Crop, tune: bool) -> list[tuple[str, Tensor, float]]:
    """Run one inversion, and return the name, picture and elapsed seconds of each stage after the encoder's."""
    began = time.perf_counter()
    fits = (step.finished for step in invert(model, photo, crop, tune=tune))
    return [
        (fit.stage, fit.generator.synthesize(fit.latent), time.perf_counter() - began)
        for fit in fits
        if fit and fit.stage != "encoder"
    ]


def _draw(rows: list[Row], sheet: figures.Sheet) -> "figures.Figure":
    names = ("mse", "lpips", "dinov2_distance")
    fitted = rows[1:]  # the average latent takes no time, which a log axis cannot show
    figure, plots = figures.page(len(names), [sheet])
    for axes, name in zip(plots, names, strict=True):
        for method in dict.fromkeys(str(row["method"]) for row in fitted):
            own = [row for row in fitted if row["method"] == method]
            figures.curve(axes, figures.column("seconds", own)[0].tolist(), name, own, method)
        axes.set(xscale="log", xlabel="seconds", title=name)
    plots[0].legend()
    return figure

"""Measure the editing of photos: drags, new looks, the automatic crop, the waits, and a 12-megapixel photo.

For each stage's MSE and LPIPS, see `posable eval inversion`.
"""

import resource
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import judge
from benchmarks.options import DATASETS, MODEL, SHEET, Option
from benchmarks.photos.cases import clutter_from, off_centre, photos_in
from posable.photo.finding import find_subjects, finder_for
from posable.photo.source import open_photo
from posable.subject.frame import Frame
from posable.web.controller import EditorController
from posable.web.protocol.commands import UsePhoto

DRAG = 0.06  # of the width
DRAGS_PER_PHOTO = 3
WINDOW = 80  # pixels
LOOKS = range(11, 17)  # seeds
FAR = 0.1  # of the width, from the subject's outline
TILE = 256  # pixels

sessions = {}  # by the photo's index


def fitted(model, photos, index, options):
    """Return a new editor on one of the photos, each of which is fitted only once."""
    if index not in sessions:
        sessions[index] = posable.Editor(model, photo=photos[index], tune=options.tune).session
    return posable.Editor.resume(model, sessions[index].snapshot())


def change(before, after):
    """Return each pixel's absolute change, of 255, averaged over the channels."""
    return np.abs(np.asarray(after, float) - np.asarray(before)).mean(2)


def detail(image, point):
    """Return the mean absolute Laplacian in a window around a point, which falls if the picture is blurred there."""
    left, top = np.round(point).astype(int) - WINDOW // 2
    laplacian = cv2.Laplacian(np.asarray(image.convert("L"), float), cv2.CV_64F)
    return np.abs(laplacian[top : top + WINDOW, left : left + WINDOW]).mean()


def summary(values):
    return f"{np.mean(values):.3f} +- {np.std(values) / len(values) ** 0.5:.3f}, least {np.min(values):.3f}"


def drags(model, photos, options):
    """Yield the distance removed and the detail kept by drags from random points of the central half."""
    removed = []
    kept = []
    bent = []
    poor = 0
    for seed, photo in enumerate(photos):
        editor = fitted(model, photos, seed, options)
        background = np.asarray(editor.subject) < 128
        random = np.random.default_rng(seed)
        poor += editor.session.edit.inversion.is_poor
        for angle in random.uniform(0, 2 * np.pi, DRAGS_PER_PHOTO):
            start = random.uniform(0.25, 0.75, 2) * photo.size
            length = DRAG * photo.width
            target = start + length * np.array([np.cos(angle), np.sin(angle)])
            if not ((editor.crop[:2] <= start) & (start <= editor.crop[2:])).all():
                removed.append(0)  # the editor refuses it
                continue
            editor.drag([(start, target)])
            (end,) = judge.track(photo, editor.image, start[None])
            removed.append(1 - np.linalg.norm(end - target) / length)
            kept.append(detail(editor.image, end) / detail(photo, start))
            spared = (background & (np.asarray(editor.subject) < 128)).astype(np.uint8)
            far = cv2.distanceTransform(spared, cv2.DIST_L2, 5) > FAR * photo.width
            bent.append(change(photo, editor.image)[far])
            editor.undo()
    yield f"{len(removed)} drags", f"distance removed {summary(removed)}; detail kept {summary(kept)}; {poor} poor fits"
    changes = np.concatenate(bent)
    yield "background far from the subject", f"change {changes.mean():.2f}; {np.mean(changes < 2):.0%} of it under 2"


def looks(model, photos, options):
    """Yield how much new looks change the subject and the background, as DINOv2 tells them apart."""
    sums = []
    areas = []
    overlaps = []
    rows = []
    for index, (photo, subject) in enumerate(zip(photos, judge.subject_masks(photos), strict=True)):
        editor = fitted(model, photos, index, options)
        found = np.asarray(editor.subject) > 127
        overlaps.append((found & subject).sum() / (found | subject).sum())
        images = []
        for seed in LOOKS:
            editor.new_look(seed)
            images.append(editor.image)
        changes = np.mean([change(photo, image) for image in images], axis=0)
        regions = subject, ~subject, ~found
        sums.append([changes[region].sum() for region in regions])
        areas.append([max(region.sum(), 1) for region in regions])
        rows.append(np.hstack([image.resize((TILE, TILE)) for image in (photo, *images)]))
    yield f"{len(photos)} subjects", f"IoU with DINOv2's {summary(overlaps)}"
    names = "inside DINOv2's subject", "outside it", "outside the editor's"
    for name, total, area in zip(names, np.transpose(sums), np.transpose(areas), strict=True):
        means = total / area
        yield (
            f"change {name}",
            (
                f"{total.sum() / area.sum():.2f} over all pixels; by photo, mean {means.mean():.2f}, "
                f"median {np.median(means):.2f}, most {means.max():.1f}, {np.sum(means < 2)} under 2"
            ),
        )
    if options.sheet:
        Image.fromarray(np.vstack(rows)).save(options.sheet)


def crops(model, photos, options):
    """Yield how well the automatic crop overlaps a photo that lies off-centre in a larger frame."""
    clutter = clutter_from(options.datasets)
    placed = (off_centre(photos[seed % len(photos)], seed + seed // len(photos), clutter) for seed in range(96))
    overlaps = np.array(
        [
            find_subjects(model.generator, open_photo(scene), guess=True)[0].crop.frame.overlap(Frame(*box))
            for scene, box in placed
        ]
    )
    yield f"{len(overlaps)} crops", f"{np.mean(overlaps >= 0.7):.0%} overlap by 0.7 or more; mean {overlaps.mean():.2f}"


def waits(model, photos, options):
    """Yield the server's time from a decoded photo to the first reconstruction, and until it can be dragged."""
    finder_for(model.generator)
    first = []
    ready = []
    for seed, photo in enumerate(photos[:6]):
        scene, _ = off_centre(photo, 4 * seed + 1, [])
        editor = posable.Editor(model)
        controller = EditorController(editor)
        controller.handle(None)
        began = time.perf_counter()
        upload = controller.add_upload(open_photo(scene))
        update = controller.handle(UsePhoto(type="use_photo", upload=upload, use="open"))
        while update.frame.busy and editor.session.edit.inversion is None:
            update = controller.handle(None)
        if update.frame.error:
            raise SystemExit(update.frame.error)
        first.append(time.perf_counter() - began)
        while update.frame.busy:
            update = controller.handle(None)
        ready.append(time.perf_counter() - began)
    for name, seconds in (("first reconstruction", first), ("ready to drag", ready)):
        yield name, f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"


def large(model, photos, options):
    """Yield the time and memory that it takes to open, drag and save a 12-megapixel photo.

    The cat fills the height, so nearly every pixel moves. Added noise makes it as hard to compress as a camera's.
    """
    pixels = np.asarray(photos[0].resize((3000, 3000)).crop((-500, 0, 3500, 3000)))
    noise = np.random.default_rng(0).integers(0, 12, pixels.shape, np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(cv2.add(pixels, noise)).save(path := Path(folder, "large.jpg"), quality=92)
        began = time.perf_counter()
        editor = posable.Editor(model, photo=path)
        yield "12 megapixels", f"open in {time.perf_counter() - began:.1f} s, crop {np.round(editor.crop)}"
        for suffix in (".png", ".jpg"):
            editor.drag([((2000, 1800), (2100, 1800))])
            began = time.perf_counter()
            editor.save(Path(folder, f"out{suffix}"))
            yield f"paste back and write {suffix}", f"{time.perf_counter() - began:.1f} s"
    yield "peak memory of this process", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"


PARTS = {part.__name__: part for part in (large, waits, crops, drags, looks)}
OPTIONS = [
    MODEL,
    DATASETS,
    SHEET,
    Option("--only", nargs="+", choices=PARTS, default=list(PARTS)),
    Option("--tune", action="store_true", help="for drags and looks, tune the generator to each photo"),
]


def run(options):
    photos = photos_in(dataset(options.datasets, "cat-photos"))
    model = posable.load(options.model)
    rows = [
        {"measure": measure, "result": result}
        for name in options.only
        for measure, result in PARTS[name](model, photos, options)
    ]
    return f"In {model.generator.compute_dtype}.\n\n{table(rows)}"

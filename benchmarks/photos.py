"""Editing photos: drags judged on the result, the automatic crop, the waits, and a 12-megapixel photo.

For each stage's MSE and LPIPS, see `posable eval inversion`.
"""

import resource
import statistics
import tempfile
import time
import zipfile
from pathlib import Path

import cv2
import numpy as np
from harness import SHARED, load_judge, machine, parser
from photo_cases import off_centre, photos_in
from PIL import Image

import posable
from posable.edit.photo.crop import framer_for
from posable.edit.photo.source import Frame, open_photo
from posable.web.messages import UsePhoto
from posable.web.tab import Tab

DRAG, DRAGS_PER_PHOTO, WINDOW = 0.06, 3, 80


def detail(image, point):
    left, top = np.round(point).astype(int) - WINDOW // 2
    laplacian = cv2.Laplacian(np.asarray(image.convert("L"), float), cv2.CV_64F)
    return np.abs(laplacian[top : top + WINDOW, left : left + WINDOW]).mean()


def summary(values):
    return f"{np.mean(values):.3f} +- {np.std(values) / len(values) ** 0.5:.3f}, least {np.min(values):.3f}"


def drags(model, photos, options):
    """From anywhere in the central half, in any direction."""
    judge, removed, kept, poor = load_judge(options.judge), [], [], 0
    for seed, photo in enumerate(photos):
        editor, random = posable.Editor(model, photo=photo, tune=options.tune), np.random.default_rng(seed)
        poor += editor.session.history.current.fit.is_poor
        for angle in random.uniform(0, 2 * np.pi, DRAGS_PER_PHOTO):
            start, length = random.uniform(0.25, 0.75, 2) * photo.size, DRAG * photo.width
            target = start + length * np.array([np.cos(angle), np.sin(angle)])
            if not ((editor.crop[:2] <= start) & (start <= editor.crop[2:])).all():
                removed.append(0)  # the editor refuses it
                continue
            editor.drag([(start, target)])
            (end,) = judge.follow([photo, editor.image], start[None])
            removed.append(1 - np.linalg.norm(end - target) / length)
            kept.append(detail(editor.image, end) / detail(photo, start))
            editor.undo()
    print(f"{len(removed)} drags: distance removed {summary(removed)}; detail kept {summary(kept)}; {poor} poor fits")


def crops(model, photos, options):
    with zipfile.ZipFile(SHARED / "data/hands-100.zip") as hands:
        clutter = [Image.open(hands.open(name)).convert("RGB") for name in hands.namelist()[5::300] if "." in name]
    clutter += [posable.read_image(file) for file in sorted((SHARED / "data/faces").glob("*.jpg"))]
    framer = framer_for(model.generator)
    placed = (off_centre(photos[seed % len(photos)], seed + seed // len(photos), clutter) for seed in range(96))
    overlaps = np.array([framer.find(open_photo(scene)).overlap(Frame(*box)) for scene, box in placed])
    print(f"{len(overlaps)} crops: {np.mean(overlaps >= 0.7):.0%} overlap by 0.7 or more; mean {overlaps.mean():.2f}")


def waits(model, photos, options):
    """As the server spends them, from the decoded photo to the encoded frame, with the model measured already."""
    framer_for(model.generator)
    first, ready = [], []
    for seed, photo in enumerate(photos[:6]):
        tab, scene = Tab(posable.Editor(model)), off_centre(photo, 4 * seed + 1, [])[0]
        tab.handle(None)
        began, tab.uploaded = time.perf_counter(), open_photo(scene)
        reply = tab.handle(UsePhoto(type="photo", use="open", tune=options.tune))
        while not reply["state"].get("fit"):
            reply = tab.handle(None)
        first.append(time.perf_counter() - began)
        while tab.is_solving:
            tab.handle(None)
        ready.append(time.perf_counter() - began)
    for name, seconds in (("first reconstruction", first), ("ready to drag", ready)):
        print(f"{name}: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


def large(model, photos, options):
    """The cat fills the height, so nearly every pixel moves. Noise makes it as hard to compress as a camera's."""
    pixels = np.asarray(photos[0].resize((3000, 3000)).crop((-500, 0, 3500, 3000)))
    noise = np.random.default_rng(0).integers(0, 12, pixels.shape, np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(cv2.add(pixels, noise)).save(path := Path(folder, "large.jpg"), quality=92)
        began = time.perf_counter()
        editor = posable.Editor(model, photo=path)
        print(f"12 megapixels: open in {time.perf_counter() - began:.1f} s, crop {np.round(editor.crop)}")
        for suffix in (".png", ".jpg"):
            editor.drag([((2000, 1800), (2100, 1800))])
            began = time.perf_counter()
            editor.save(Path(folder, f"out{suffix}"))
            print(f"paste back and write {suffix}: {time.perf_counter() - began:.1f} s")
    print(f"peak memory of this process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


def main():
    parts = {part.__name__: part for part in (large, waits, crops, drags)}
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, default=SHARED / "data/cat-photos")
    arguments.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--tune", action="store_true")
    options = arguments.parse_args()
    model, photos = posable.load(options.model), photos_in(options.photos)
    print(f"{machine()}, {model.generator.compute_dtype}")
    for name in options.only:
        parts[name](model, photos, options)


if __name__ == "__main__":
    main()

"""Measures how a model's subject is found in photos that are turned at random, and how often it is seen in others."""

import time
from pathlib import Path

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import table
from benchmarks.options import CASES, MODEL, Option
from posable.photo.finding import find_subjects, finder_for
from posable.photo.source import open_photo
from posable.subject.alignment import move_between
from posable.subject.crop import Crop
from posable.subject.frame import Frame

OPTIONS = [
    MODEL,
    CASES,
    Option("--photos", type=Path, required=True, help="a folder of photos that each show one subject, upright"),
    Option("--others", type=Path, required=True, help="a folder of photos without it, on which those are laid"),
]


def scene_with(photo, crop, background, random):
    """Lay a photo on a background, with its crop at any angle and 83 to 300 px wide. Return that, and the crop."""
    zoom = np.exp(random.uniform(np.log(83), np.log(300))) / crop.frame.extent.max()
    extent = zoom * crop.frame.extent
    truth = Crop(Frame.around(random.uniform(extent / 2, background.size - extent / 2), extent), random.uniform(0, 360))
    box = Frame.around(crop.box.centre, 1.1 * crop.box.extent)
    cut = crop.cut(np.asarray(photo), tuple((1.1 * extent).round().astype(int)), box)
    return Image.fromarray(truth.pasted(cut, box, np.asarray(background))), truth


def images_in(folder):
    return [posable.read_image(file).convert("RGB") for file in sorted(folder.glob("*.jpg"))]


def run(options):
    generator = posable.load(options.model).generator
    finder_for(generator)
    photos, others = images_in(options.photos), images_in(options.others)
    random = np.random.default_rng(0)
    errors, false_finds, seconds = [], 0, []
    for case in range(options.cases):
        photo = photos[case % len(photos)]
        crop = find_subjects(generator, open_photo(photo), guess=True)[0].crop
        scene, truth = scene_with(photo, crop, others[case % len(others)], random)
        began = time.process_time()
        moves = [np.abs(move_between(truth, each.crop)) for each in find_subjects(generator, open_photo(scene))]
        seconds.append(time.process_time() - began)
        errors += [move for move in moves if (move < (0.2, 0.2, 0.35, np.radians(30))).all()][:1]
        false_finds += sum(np.hypot(*move[:2]) > 0.5 for move in moves)
    x, y, size, angle = np.median(errors, axis=0)
    counts = {"scenes": options.cases, "found": len(errors), "false finds": false_finds}
    medians = {"place": np.hypot(x, y), "size": size, "degrees": np.degrees(angle), "core-seconds": np.median(seconds)}
    return table([counts | medians])

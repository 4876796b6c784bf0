"""Scenes to learn from: a framed picture as a snapshot might show it, before clutter and in poor light."""

import cv2
import numpy as np

from posable.core.sizes import Size
from posable.perception.colours import LUMA
from posable.subject.crop import Crop
from posable.subject.description import Region
from posable.subject.frame import Frame


def scene_of(picture: np.ndarray, random: np.random.Generator) -> Region:
    """Lay an 8-bit RGB picture over clutter of twice its sides, spoil both alike, and return where it lies."""
    height, width = picture.shape[:2]
    left, top = width // 2, height // 2
    continued = cv2.copyMakeBorder(picture, top, top, left, left, cv2.BORDER_REPLICATE)
    size = continued.shape[1], continued.shape[0]
    across, down = (np.linspace(-2, 2, side, dtype=np.float32) for side in size)
    # Its outline is anything from an oval inside it to a box around it, so that no edge gives its place away.
    power = random.choice([2, 2, 8])
    centre = random.normal(0, 0.08, 2)
    radius = (np.abs(across - centre[0]) ** power + np.abs(down - centre[1])[:, None] ** power) ** (1 / power)
    opacity = ((random.uniform(0.9, 1.4) - radius) / random.uniform(0.05, 0.4)).clip(0, 1).astype(np.float32)
    scene = cv2.blendLinear(continued, _dead_leaves(random, size), opacity, 1 - opacity)
    return Region(_spoiled(scene, random), Crop(Frame(left, top, left + width, top + height)))


def _spoiled(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Give pixels another exposure, cast and saturation, and perhaps blur and grain."""
    tones = np.linspace(0, 1, 256)[:, None] ** np.exp(random.normal(0, 0.35))
    tones = 255 * tones * np.exp(random.normal(-0.1, 0.2) + random.normal(0, 0.1, 3)) + random.uniform(0, 25)
    saturation = random.uniform(-0.2, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) * LUMA if saturation > 0 else np.tile(LUMA, (3, 1))
    pixels = cv2.LUT(cv2.transform(pixels, mixing), tones.clip(0, 255).astype(np.uint8)[:, None])
    pixels = cv2.GaussianBlur(pixels, (0, 0), np.exp(random.uniform(-1.5, 0.5)))
    grain = random.standard_normal((*pixels.shape[:2], 1), np.float32) * random.exponential(3)
    return (pixels + grain).clip(0, 255).astype(np.uint8)


def _dead_leaves(random: np.random.Generator, size: Size) -> np.ndarray:
    """Draw clutter by the dead leaves model: ever smaller shapes in a few colours, more or less out of focus."""
    side = max(size)
    greys = random.uniform(0, 255, (3, 1)) * random.uniform(0.4, 1) + random.uniform(0, 60)
    palette = greys + random.normal(0, random.uniform(5, 60), (3, 3))
    canvas = np.full((side, side, 3), palette[0].clip(0, 255), np.uint8)
    count = int(np.exp(random.uniform(0, 6.5)))
    stretch = np.exp(random.uniform(0, 1.75) * random.integers(2))
    angles = random.normal(random.uniform(0, 180), random.choice([2, 90]), count)
    lengths = side * random.uniform(0.2, 1, count) / np.sqrt(np.arange(count) + 1)
    extents = np.column_stack([lengths * stretch, lengths / stretch * random.uniform(0.4, 1, count)])
    colours = (palette[random.integers(3, size=count)] * random.uniform(0.6, 1.4, (count, 1))).clip(0, 255)
    boxes = zip(random.uniform(0, side, (count, 2)).tolist(), extents.tolist(), angles.tolist(), strict=True)
    for box, colour in zip(boxes, colours.tolist(), strict=True):
        if count % 2:
            cv2.ellipse(canvas, box, colour, cv2.FILLED)
        else:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(box).astype(np.int32), colour)
    small = cv2.resize(canvas, size, interpolation=cv2.INTER_AREA)
    # Backgrounds are often black or burnt out.
    small = ((small - small.mean()) * random.uniform(0.3, 2) + random.uniform(-20, 275)).clip(0, 255).astype(np.uint8)
    return cv2.GaussianBlur(small, (0, 0), np.exp(random.uniform(-1.5, 1.3)))

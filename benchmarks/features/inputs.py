"""Makes the features' inputs from a model's own pictures, at seeds that served in no tuning, and times their floors."""

import itertools
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import seconds_in_turns
from posable.core.generator import KINDS
from posable.core.pictures import encoded
from posable.perception.dinov2 import DinoV2

FIRST_SEED = 70_000
FRAME_RATE = 25


class Work(NamedTuple):
    """The least that a feature must do."""

    drawn: int = 0  # pictures of the generator
    swept: int = 0  # latents that are drawn once along each of its directions
    embedded: int = 0  # by DINOv2
    decoded: float = 0  # megapixels of JPEG
    encoded: float = 0  # likewise
    written: int = 0  # of the generator's pictures, as PNG


class Inputs:
    """Writes each input into a folder, the first time that it is asked for."""

    def __init__(self, source, folder):
        self.model = posable.load(source)
        self._folder = folder
        self._numbers = itertools.count()

    def editor(self, seed=0):
        return posable.Editor(self.model, FIRST_SEED + seed)

    def out(self, suffix=""):
        """Return a path that nothing has used, so that no feature finds its work done."""
        return self._folder / f"out-{next(self._numbers)}{suffix}"

    def dragged(self, editor, step=0):
        """Drag a point below the middle sideways, to and fro on successive steps, and return the editor."""
        left, top, right, bottom = editor.crop or (0, 0, *editor.size)
        point = np.array([(left + right) / 2, top + 0.6 * (bottom - top)])
        editor.drag([(point, point + np.array([0.04 * (right - left) * (-1) ** step, 0]))])
        return editor

    @cached_property
    def session(self):
        self.dragged(self.editor()).save_session(path := self.out(".posable"))
        return path

    def photos(self, count, megapixels=1):
        """Return a folder of JPEGs, each with another of the model's pictures on a grainy ground."""
        if not (folder := self._folder / f"photos-{count}-{megapixels}").exists():
            folder.mkdir()
            side = round(1000 * megapixels**0.5)
            ground = np.random.default_rng(0).normal(120, 6, (side, side, 3)).astype(np.uint8)
            for seed in range(count):
                photo = Image.fromarray(ground)
                photo.paste(self.editor(seed).image.resize((side // 2,) * 2), (side // 5, side // 4))
                photo.save(folder / f"{seed:04d}.jpg")
        return folder

    def photo(self, megapixels):
        return self.photos(1, megapixels) / "0000.jpg"

    def video(self, frames):
        """Return a video of another seed's drag."""
        if not (path := self._folder / f"video-{frames}.mp4").exists():
            self.dragged(self.editor(1)).save_animation(path, "step", seconds=frames / FRAME_RATE)
        return path

    def floor(self, work):
        """Return the seconds that this work takes by itself."""
        return sum(amount * self._unit_seconds[unit] for unit, amount in work._asdict().items())

    @cached_property
    def _unit_seconds(self):
        latent = self.editor().latent
        picture = self.editor().image
        photo = Image.open(self.photo(1)).convert("RGB")
        units = {
            "drawn": lambda: self.model.synthesize(latent).cpu(),
            "embedded": partial(DinoV2(self.model.generator.device), [picture]),
            "decoded": lambda: Image.open(self.photo(1)).load(),
            "encoded": lambda: encoded(photo, "JPEG"),
            "written": lambda: encoded(picture, "PNG"),
        }
        seconds = seconds_in_turns(units, rounds=5)
        directions = sum(len(self.model.generator.directions(kind).moves) for kind in KINDS)
        return seconds | {"swept": directions * seconds["drawn"]}

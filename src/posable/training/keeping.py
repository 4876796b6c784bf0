"""What a run writes at each save beside its checkpoint: the model, the best and earlier ones, sheets and the report."""

import itertools
import shutil
from collections.abc import Callable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from posable.core.card import Card
from posable.core.errors import PosableError
from posable.core.files import MODEL_NAME, replacing
from posable.core.model import Model
from posable.core.model_file import read_header, write_model
from posable.core.pictures import write_png
from posable.core.terminal import say
from posable.training.log import Log
from posable.training.report import write_report
from posable.training.run_folder import Position, RunFolder
from posable.training.watchdog import Watchdog

BEST_NAME = "best.safetensors"
_SNAPSHOTS, _SNAPSHOT_SPACING = 3, 1.5  # so many are kept, each after so many times the steps of the one before

Sheets = dict[str, Image.Image]  # by their files' names


class Product(NamedTuple):
    """What a trainer makes."""

    model: Callable[[Position], Model]
    companions: Callable[[], Mapping[str, Tensor]]
    sheets: Callable[[bool], Sheets]  # it is told whether this is the last time
    figures: Callable[[], dict[str, float]]
    judged_by: str  # the figure that is lowest for the best model


class Keeper:
    """Only the leading rank calls it."""

    def __init__(self, folder: RunFolder, title: str, product: Product, review_every: int) -> None:
        self._folder, self._product, self.log = folder, product, Log(folder.path, title)
        self._model, self._best = folder.path / MODEL_NAME, folder.path / BEST_NAME
        self._reviews = itertools.cycle([True] + [False] * (review_every - 1))
        self._last_save = 0.0, 0.0
        self._watchdog = Watchdog(self._best if title == "generator" else None)

    @torch.no_grad()
    def keep(self, position: Position, progress: float, *, in_haste: bool) -> None:
        model = self._product.model(position)
        if not _holds(self._model, model.card):  # or a finished run would lose its transformer and encoder
            write_model(self._model, model, self._product.companions())
        self.log.write_losses(position)
        if not in_haste and position.step not in self.log.series(self._product.judged_by):
            for name, image in self._product.sheets(progress >= 1).items():
                write_png(image, self._folder.path / name)
            if next(self._reviews) or progress >= 1:
                self._review(position, last=progress >= 1)
        status = f"step {position.step} ({progress:.0%}) saved"
        seconds_before, progress_before = self._last_save  # the pace changes, as when a warm start ends
        if progress_before < progress < 1:
            left = (position.seconds - seconds_before) * (1 - progress) / (progress - progress_before)
            status += f", {timedelta(seconds=round(left))} left"
        self._last_save = position.seconds, progress
        write_report(self._folder.path, f"The {self.log.stage}: {status}", self.log.rows, model.generator)
        say(status + "".join(f", {name} {value:.3g}" for name, value in self.log.latest.items()))
        self.log.latest.clear()

    def note_rollback(self, step: int, saved: Position) -> None:
        """Raises PosableError once going back has failed too often."""
        self.log.rewind(saved.step)
        try:
            self.log.note(saved, self._watchdog.diverged(step, saved.step))
        except PosableError as error:
            self.log.note(saved, str(error), aloud=False)
            raise

    def _review(self, position: Position, *, last: bool) -> None:
        figures, name = self._product.figures(), self._product.judged_by
        if not self._folder.stage:  # a later stage adds to the generator's last model only
            if figures[name] < min(self.log.series(name).values(), default=torch.inf):
                _copy(self._model, self._best)
            self._keep_snapshot(position.step)
        self.log.write(position, figures)
        if "variety" in figures:
            varieties = list(self.log.series("variety").values())
            if warning := self._watchdog.about_variety(varieties, last=last):
                self.log.note(position, warning)
        if last and self.log.stage == "transformer" and (warning := self._watchdog.about_transformer(figures[name])):
            self.log.note(position, warning)

    def _keep_snapshot(self, step: int) -> None:
        def path(step: int) -> Path:
            return self._folder.path / f"snapshot-{step:07d}.safetensors"

        steps = sorted(int(file.stem[-7:]) for file in self._folder.path.glob(f"snapshot-{'[0-9]' * 7}.safetensors"))
        if not steps or step >= _SNAPSHOT_SPACING * steps[-1]:
            _copy(self._model, path(step))
            for old in [*steps, step][:-_SNAPSHOTS]:
                path(old).unlink()
        for unfinished in self._folder.path.glob(".snapshot-*.partial"):
            unfinished.unlink()


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as file, source.open("rb") as original:
        shutil.copyfileobj(original, file)


def _holds(path: Path, card: Card) -> bool:
    """Whether the file has the generator of this card, which says how long it has trained, and the card has no more."""
    try:
        return read_header(path).card.of_generator() == card
    except (OSError, PosableError):
        return False

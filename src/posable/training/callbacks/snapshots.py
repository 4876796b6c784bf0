"""Writes the model, its sample sheets, and the best and earlier models at each save."""

import itertools
import math
from contextlib import suppress
from pathlib import Path

import torch

from posable.core.model_file import write_model
from posable.core.pictures import encoded
from posable.training.budget import TrainState
from posable.training.callbacks.dispatch import emit
from posable.training.callbacks.events import Saved
from posable.training.callbacks.metrics import MetricsLog
from posable.training.recipes.spec import StageOutputs
from posable.training.run_folder import SNAPSHOT_PATTERN, StageFiles

_SNAPSHOTS = 3
_SNAPSHOT_SPACING = 1.5  # each snapshot has at least this many times the steps of the one before


class SnapshotWriter:
    """Writes and validates a stage's outputs at each save, and then emits `Saved`. It runs on rank 0 only."""

    def __init__(self, files: StageFiles, outputs: StageOutputs, log: MetricsLog, validate_every: int) -> None:
        self._files = files
        self._folder = files.folder
        self._outputs = outputs
        self._log = log
        self._validations = itertools.cycle([True] + [False] * (validate_every - 1))
        self._previous: Saved | None = None

    @torch.no_grad()
    def write(self, state: TrainState, progress: float, *, is_stopping: bool) -> None:
        """Write the model with its sheets and validation metrics. A run that is stopping draws only its preview."""
        outputs = self._outputs
        is_last = progress >= 1
        write_model(self._folder.model, outputs.model(state), outputs.aux_networks())
        losses = self._log.take_losses()
        sheets: list[Path] = []
        metrics: dict[str, float] = {}
        if state.step not in self._log.series(outputs.judged_by):
            for name, image in (outputs.preview() if is_stopping else outputs.sheets(is_last)).items():
                if self._folder.ledger.write(path := self._folder.path / name, encoded(image, "PNG")):
                    sheets.append(path)
            if not is_stopping and (next(self._validations) or is_last):
                metrics = self._validate(state.step)
        self._previous = Saved(
            self._files.stage,
            state.step,
            state.seconds,
            progress,
            model=self._folder.model,
            sheets=tuple(sheets),
            losses=losses,
            metrics=metrics,
            seconds_left=self._seconds_left(state.seconds, progress),
        )
        emit(self._previous)

    def _validate(self, step: int) -> dict[str, float]:
        metrics = self._outputs.metrics()
        judged_by = self._outputs.judged_by
        if self._files.is_first:  # a later stage adds to the generator's last model only
            if metrics[judged_by] < min(self._log.series(judged_by).values(), default=math.inf):
                self._folder.ledger.write(self._folder.best, self._folder.model.read_bytes())
            self._keep_snapshot(step)
        return self._log.write(metrics)

    def _keep_snapshot(self, step: int) -> None:
        """Copy the model if it is far enough past the newest snapshot, and delete the oldest beyond three."""
        folder = self._folder
        snapshots = sorted(folder.path.glob(SNAPSHOT_PATTERN))
        if snapshots and step < _SNAPSHOT_SPACING * int(snapshots[-1].stem.removeprefix("snapshot-")):
            return
        newest = folder.path / f"snapshot-{step:07d}.safetensors"
        folder.ledger.write(newest, folder.model.read_bytes())
        for old in filter(folder.ledger.is_ours, [*snapshots, newest][:-_SNAPSHOTS]):
            with suppress(PermissionError):  # Windows, while it is open: the next snapshot tries again
                old.unlink()

    def _seconds_left(self, seconds: float, progress: float) -> float | None:
        """Estimate the time left from the pace since the last save, because the pace changes when a warm start ends."""
        seconds_before = self._previous.seconds if self._previous else 0.0
        progress_before = self._previous.progress if self._previous else 0.0
        if not progress_before < progress < 1:
            return None
        return (seconds - seconds_before) * (1 - progress) / (progress - progress_before)

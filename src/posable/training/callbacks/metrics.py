"""The callback that logs losses, metrics and warnings as JSON Lines, and the figures also for TensorBoard."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from posable.core.files import appending, replacing
from posable.training.callbacks.events import Event, Notice, RolledBack, StageEvent, StageStarted, StepTaken
from posable.training.migrations import migrate_log_row
from posable.training.run_folder import LOG_NAME

Row = dict[str, Any]


class MetricsLog:
    """Writes the rows of one stage. Each row has `stage`, `step` and `seconds`, and either figures or a `note`."""

    def __init__(self, folder: Path, stage: str, seconds_per_row: float) -> None:
        self._stage = stage
        self._path = folder / LOG_NAME
        self._seconds_per_row = seconds_per_row
        # A new file each time, because a killed process may have left half a record at the end of its own.
        self._tensorboard = folder / f"events.out.tfevents.{time.time_ns()}.{stage}"
        self._now = StageEvent(stage, 0, 0.0, 0.0)
        self._flushed_at = 0.0
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._latest_means: dict[str, float] = {}
        self.rows: list[Row] = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError):  # cut short by a kill
                self.rows += map(migrate_log_row, filter(_is_row, [json.loads(line)]))

    def __call__(self, event: Event) -> None:
        match event:
            case StageStarted() | RolledBack():
                self._now = event
                self._rewind()
            case StepTaken():
                self._now = event
                for name, loss in event.losses.items():
                    self._pending[name].append(loss)
                if event.seconds - self._flushed_at >= self._seconds_per_row:
                    self._flush()
            case Notice(is_warning=True):
                self.note(event.text)

    def take_losses(self) -> dict[str, float]:
        """Log the pending losses, and return the latest mean of each loss seen since the last call."""
        self._flush()
        means = self._latest_means
        self._latest_means = {}
        return means

    def write(self, figures: Mapping[str, float]) -> dict[str, float]:
        """Log the finite figures at the current step, and return them as they were rounded."""
        rounded = {name: float(f"{value:.5g}") for name, value in figures.items() if math.isfinite(value)}
        if rounded:
            self._append(rounded)
            self._write_tensorboard(rounded)
        return rounded

    def note(self, text: str) -> None:
        """Log a warning at the current step."""
        self._append({"note": text})

    def series(self, name: str) -> dict[int, float]:
        """Return one figure of this stage, by step."""
        return {row["step"]: row[name] for row in self.rows if row["stage"] == self._stage and name in row}

    def _flush(self) -> None:
        self._latest_means |= self.write({name: fmean(values) for name, values in self._pending.items()})
        self._pending.clear()
        self._flushed_at = self._now.seconds

    def _rewind(self) -> None:
        """Drop the rows after the current step, as those steps will be taken again. TensorBoard does so by itself."""
        self._pending.clear()
        self._flushed_at = self._now.seconds
        self.rows = [row for row in self.rows if row["stage"] != self._stage or row["step"] <= self._now.step]
        with replacing(self._path) as file:
            file.writelines(map(_line, self.rows))

    def _append(self, fields: Mapping[str, object]) -> None:
        row = {"stage": self._stage, "step": self._now.step, "seconds": round(self._now.seconds, 2), **fields}
        self.rows.append(row)
        with appending(self._path) as file:
            file.write(_line(row))

    def _write_tensorboard(self, figures: Mapping[str, float]) -> None:
        from tensorboard.compat.proto import event_pb2, summary_pb2  # type: ignore[import-untyped]
        from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

        summary = summary_pb2.Summary()
        for name, value in figures.items():
            summary.value.add(tag=f"{self._stage}/{name}", simple_value=value)
        record = event_pb2.Event(wall_time=time.time(), step=self._now.step, summary=summary)
        with appending(self._tensorboard) as file:  # not SummaryWriter, whose thread crashes on a full disk
            RecordWriter(file).write(record.SerializeToString())


def _is_row(row: object) -> bool:
    if not isinstance(row, dict) or not {"stage", "step", "seconds"} <= row.keys():
        return False
    return all(isinstance(value, str if name in ("stage", "note") else int | float) for name, value in row.items())


def _line(row: Row) -> bytes:
    return json.dumps(row).encode() + b"\n"

"""A run's log: JSON Lines for programs and for the report, and the same figures for TensorBoard."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.compat.proto.summary_pb2 import Summary  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

from posable.core.files import appending, replacing
from posable.core.terminal import say
from posable.training.run_folder import Position

LOG_NAME = "log.jsonl"

Row = dict[str, Any]


class Log:
    """Each row has `stage`, `step` and `seconds`, and either figures or a `note`. It writes rows of one stage."""

    def __init__(self, folder: Path, stage: str) -> None:
        self.stage, self._path = stage, folder / LOG_NAME
        # A new file each time, because a killed process may have left half a record at the end of its own.
        self._events = folder / f"events.out.tfevents.{time.time_ns()}.{stage}"
        self._losses: dict[str, list[float]] = defaultdict(list)
        self.rows: list[Row] = []
        self.latest: dict[str, float] = {}  # of each figure
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError):  # cut short by a kill
                self.rows += filter(_is_row, [json.loads(line)])

    def rewind(self, step: int) -> None:
        """Forget the steps after this one, which will be taken again. TensorBoard does that by itself."""
        self._losses.clear()
        self.rows = [row for row in self.rows if row["stage"] != self.stage or row["step"] <= step]
        with replacing(self._path) as file:
            file.writelines(map(_line, self.rows))

    def gather(self, losses: Mapping[str, float]) -> None:
        for name, loss in losses.items():
            self._losses[name].append(loss)

    def write_losses(self, position: Position) -> None:
        """The mean of each since the last time."""
        self.write(position, {name: fmean(values) for name, values in self._losses.items()})
        self._losses.clear()

    def write(self, position: Position, figures: Mapping[str, float]) -> None:
        if not (figures := {name: float(f"{value:.5g}") for name, value in figures.items() if math.isfinite(value)}):
            return
        self._append(position, figures)
        self.latest |= figures
        values = [Summary.Value(tag=f"{self.stage}/{name}", simple_value=value) for name, value in figures.items()]
        event = Event(wall_time=time.time(), step=position.step, summary=Summary(value=values))
        with appending(self._events) as file:  # not SummaryWriter, whose thread crashes on a full disk
            RecordWriter(file).write(event.SerializeToString())

    def note(self, position: Position, message: str, *, aloud: bool = True) -> None:
        if aloud:
            say(message)
        self._append(position, {"note": message})

    def series(self, name: str) -> dict[int, float]:
        """One figure of this stage, by step."""
        return {row["step"]: row[name] for row in self.rows if row["stage"] == self.stage and name in row}

    def _append(self, position: Position, fields: Mapping[str, object]) -> None:
        self.rows.append({"stage": self.stage, "step": position.step, "seconds": round(position.seconds, 2), **fields})
        with appending(self._path) as file:
            file.write(_line(self.rows[-1]))


def _is_row(row: object) -> bool:
    if not isinstance(row, dict) or not {"stage", "step", "seconds"} <= row.keys():
        return False
    return all(isinstance(value, str if name in ("stage", "note") else int | float) for name, value in row.items())


def _line(row: Row) -> bytes:
    return json.dumps(row).encode() + b"\n"

"""A run's folder: its settings, its checkpoint and its lock."""

import io
import json
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import torch
from pydantic import BaseModel, ValidationError

from posable.core.errors import PosableError, first_problem
from posable.core.files import MODEL_NAME, RUN_SETTINGS_NAME, replacing
from posable.training import ranks
from posable.training.objective import Objective
from posable.training.settings import RUN_VERSION, Checked

_CHECKPOINT_NAME = "checkpoint.pt"
_LOCK_NAME = ".lock"


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    setup_seconds: float = 0.0
    rollbacks: int = 0  # each gives the steps after it other random numbers

    @property
    def minutes(self) -> float:
        return round((self.seconds + self.setup_seconds) / 60, 2)


class RunFolder:
    def __init__(self, path: Path, stage: str | None = None) -> None:
        self.path, self.stage = path, stage
        self.checkpoint = path / (f"{stage}-{_CHECKPOINT_NAME}" if stage else _CHECKPOINT_NAME)
        self.manifest = path / "pictures.jsonl"
        self._start = path / ".start.pt"
        self._settings = path / (f"{stage}-run.json" if stage else RUN_SETTINGS_NAME)

    def for_stage(self, name: str) -> "RunFolder":
        """A later stage has settings and a checkpoint of its own, and adds to the same model file."""
        return RunFolder(self.path, name)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder, or make sure that it is a run that no other process is training."""
        with ExitStack() as held:
            ranks.led(lambda: self._claim(held))
            if not self.path.is_dir():
                raise PosableError(f"Rank {ranks.index()} cannot see {self.path}. Give --out a folder that all share.")
            yield

    def _claim(self, held: ExitStack) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            in_use = any(not entry.name.startswith(".") for entry in self.path.iterdir())
            if in_use and not (self.path / RUN_SETTINGS_NAME).exists():
                raise PosableError(f"{self.path} holds other files and is not a run. Give --out a new or empty folder.")
            held.enter_context(filelock.FileLock(self.path / _LOCK_NAME, blocking=False))
        except filelock.Timeout as error:
            raise PosableError(f"Another process is training in {self.path}. Stop it, or change --out.") from error
        except OSError as error:
            raise PosableError(f"Cannot use {self.path} as a run folder: {error.strerror}. Change --out.") from error

    def read_settings(self, kind: type[Checked]) -> Checked | None:
        """None if there is nothing to resume."""
        return ranks.led(lambda: self._read_settings(kind))

    def _read_settings(self, kind: type[Checked]) -> Checked | None:
        if not self.checkpoint.exists():
            if not self.stage and (self.path / MODEL_NAME).exists():
                raise PosableError(
                    f"{self.path} has a model but no {_CHECKPOINT_NAME} to resume from.\n"
                    f"To go on from that model, use --from {self.path} with a new --out."
                )
            return None
        path = self._settings
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] != RUN_VERSION:
                raise PosableError(
                    f"{path} has version {stored['version']}, and this posable reads {RUN_VERSION}. Upgrade posable."
                )
            if (trains := stored.get("trains", "generator")) != kind.model_fields["trains"].default:
                raise PosableError(f"The run in {self.path} trains the {trains}. Give --out a new folder.")
            return kind.model_validate(stored)
        except ValidationError as error:
            raise self._damaged(path, first_problem(error)) from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._damaged(path, repr(error)) from error

    def write_settings(self, settings: BaseModel) -> None:
        with replacing(self._settings) as file:
            file.write(settings.model_dump_json(indent=2).encode())

    def restore(self, objective: Objective) -> Position:
        """From the checkpoint or, before there is one, from the start."""
        path = self.checkpoint if self.checkpoint.exists() else self._start
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
            objective.load_state_dict(state["objective"])
            return Position(**state["position"])
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError, ValueError) as error:
            raise self._damaged(path, type(error).__name__) from error

    def save_start(self, objective: Objective, position: Position) -> None:
        """Not as a checkpoint, because a run that has saved no step may begin again with other settings."""
        _save(objective, position, self._start)

    def save_checkpoint(self, objective: Objective, position: Position) -> None:
        _save(objective, position, self.checkpoint)
        self._start.unlink(missing_ok=True)

    def _damaged(self, path: Path, cause: str) -> PosableError:
        if self.stage:
            return PosableError(f"{path} is damaged ({cause}).\nDelete {self.checkpoint} to begin that stage again.")
        return PosableError(
            f"{path} is damaged ({cause}).\nTo go on from the run's model, use --from {self.path} with a new --out."
        )


def _save(objective: Objective, position: Position, path: Path) -> None:
    # Through memory, because torch reports a full disk as an error with no cause.
    state = io.BytesIO()
    torch.save({"position": vars(position), "objective": objective.state_dict()}, state)
    with replacing(path) as file:
        file.write(state.getbuffer())

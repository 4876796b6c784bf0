"""A run's folder: its settings, its checkpoint, and the model and samples so far."""

import io
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import torch
from pydantic import ValidationError

from posable.core.card import TrainingRecord
from posable.core.errors import PosableError, first_problem
from posable.core.files import MODEL_NAME, RUN_SETTINGS_NAME, replacing
from posable.core.model import Model
from posable.core.model_file import write_model
from posable.core.pictures import sheet, to_images, write_png
from posable.training.objective import Objective
from posable.training.settings import RUN_VERSION, RunSettings

_CHECKPOINT_NAME = "checkpoint.pt"
_SAMPLES_NAME = "samples.png"
_LOCK_NAME = ".lock"


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    setup_seconds: float = 0.0


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / _CHECKPOINT_NAME

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder, or make sure that it is a run that no other process is training."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            in_use = any(not entry.name.startswith(".") for entry in self.path.iterdir())
            if in_use and not (self.path / RUN_SETTINGS_NAME).exists():
                raise PosableError(f"{self.path} holds other files and is not a run. Give --out a new or empty folder.")
            lock = filelock.FileLock(self.path / _LOCK_NAME, blocking=False)
            lock.acquire()
        except filelock.Timeout as error:
            raise PosableError(f"Another process is training in {self.path}. Stop it, or change --out.") from error
        except OSError as error:
            raise PosableError(f"Cannot use {self.path} as a run folder: {error.strerror}. Change --out.") from error
        try:
            yield
        finally:
            lock.release()

    def read_settings(self) -> RunSettings | None:
        """None if there is nothing to resume."""
        if not self.checkpoint.exists():
            if (self.path / MODEL_NAME).exists():
                raise PosableError(
                    f"{self.path} has a model but no {_CHECKPOINT_NAME} to resume from.\n"
                    f"To go on from that model, use --from {self.path} with a new --out."
                )
            return None
        path = self.path / RUN_SETTINGS_NAME
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] != RUN_VERSION:
                raise PosableError(
                    f"{path} has version {stored['version']}, and this posable reads {RUN_VERSION}. Upgrade posable."
                )
            return RunSettings.model_validate(stored)
        except ValidationError as error:
            raise self._damaged(path, first_problem(error)) from error
        except (ValueError, KeyError, TypeError) as error:
            raise self._damaged(path, repr(error)) from error

    def write_settings(self, settings: RunSettings) -> None:
        with replacing(self.path / RUN_SETTINGS_NAME) as file:
            file.write(settings.model_dump_json(indent=2).encode())

    def restore(self, objective: Objective) -> Position:
        try:
            state: dict[str, Any] = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            objective.load_state_dict(state["objective"])
            return Position(**state["position"])
        except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError, ValueError) as error:
            raise self._damaged(self.checkpoint, type(error).__name__) from error

    def save(self, objective: Objective, settings: RunSettings, position: Position) -> None:
        # Through memory, because torch reports a full disk as an error with no cause.
        state = io.BytesIO()
        torch.save({"position": vars(position), "objective": objective.state_dict()}, state)
        with replacing(self.checkpoint) as file:
            file.write(state.getbuffer())
        record = TrainingRecord(
            data=settings.data,
            pictures=settings.pictures,
            preset=settings.preset,
            steps=position.step,
            minutes=round((position.seconds + position.setup_seconds) / 60, 2),
            settings=settings.model_dump(
                mode="json", include={"schedule", "fit", "mirror", "seed", "recipe", "budget"}
            ),
        )
        card = settings.card.model_copy(update={"training": (*settings.card.training, record)})
        model = Model(objective.average, card)
        write_model(self.path / MODEL_NAME, model, objective.companions.state_dict())
        self._draw_samples(model)

    @torch.no_grad()
    def _draw_samples(self, model: Model) -> None:
        """A row shares its geometry, and a column its appearance."""
        rows, columns = (4, 8) if model.resolution <= 128 else (2, 4)
        geometry, appearance = model.z_for(range(columns)).tensor_split([model.geometry_dim], dim=1)
        z = torch.cat([geometry[:rows].repeat_interleave(columns, 0), appearance.repeat(rows, 1)], dim=1)
        write_png(sheet(to_images(model.generate(z, truncation=1)), columns), self.path / _SAMPLES_NAME)

    def _damaged(self, path: Path, cause: str) -> PosableError:
        return PosableError(
            f"{path} is damaged ({cause}).\nTo go on from the run's model, use --from {self.path} with a new --out."
        )

"""A run folder: its lock, each stage's settings and checkpoint, and the finished models that it keeps."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
from pydantic import ValidationError

from posable.core.card import Card, TrainingRecord
from posable.core.errors import PosableError, first_problem
from posable.core.files import FINISHED_FOLDER_NAME, MANIFEST_NAME, MODEL_NAME, RUN_SETTINGS_NAME, digest_of, replacing
from posable.core.generator import Generator
from posable.core.model_file import read_header
from posable.training import distributed, migrations
from posable.training.budget import TrainState
from posable.training.checkpoint import DamagedCheckpointError, load_checkpoint, read_train_state, save_checkpoint
from posable.training.config import RUN_VERSION, StageSettings
from posable.training.ledger import LEDGER_NAME, Ledger
from posable.training.objective import Objective

LOG_NAME = "log.jsonl"
REPORT_NAME = "report.html"
SNAPSHOT_PATTERN = f"snapshot-{'[0-9]' * 7}.safetensors"
_CHECKPOINT_NAME = "checkpoint.pt"
_START_NAME = ".start.pt"
_LOCK_NAME = ".lock"
_PARTIAL_FILE = re.compile(
    r"""\.( (model|best|snapshot-[0-9]+|step-[0-9a-f-]+)\.safetensors | (\w+-)?checkpoint\.pt | \.start\.pt | \.written
        | \w+-run\.json | (log|pictures)\.jsonl | report\.html | (samples|nearest|drags|encodings)\.png
        )(\.[0-9a-f]+)?\.partial""",
    re.VERBOSE,
)

Settings = TypeVar("Settings", bound=StageSettings)


class RunFolder:
    """The files that all stages of a run share. `first_stage` names what the run was started to train."""

    def __init__(self, path: Path, first_stage: str) -> None:
        self.path = path
        self.first_stage = first_stage
        self.model = path / MODEL_NAME
        self.best = path / "best.safetensors"
        self.manifest = path / MANIFEST_NAME
        self.ledger = Ledger(path, self._written_without_ledger)

    def check_usable(self) -> None:
        """Raise PosableError unless the folder is a run, is empty or does not exist yet. It writes nothing."""
        with self._explaining_failure():
            if not self.path.exists():
                return
            if not (self.path / RUN_SETTINGS_NAME).exists() and any(map(_is_in_the_way, self.path.iterdir())):
                raise PosableError(f"{self.path} holds other files and is not a run. Give --out a new or empty folder.")

    def check_not_replaced(self, source: Path) -> None:
        """Raise PosableError if `source`, an input of the run, is a model file that the run would write."""
        if any(path.exists() and source.samefile(path) for path in (self.model, *self._model_copies())):
            raise PosableError(f"{source} is the source, which is never rewritten. Give --out a new folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create and lock the folder for the block, so that no other process trains in it."""
        with ExitStack() as held:
            distributed.run_on_rank0(lambda: self._claim(held))
            if not self.path.is_dir():
                raise PosableError(
                    f"Rank {distributed.rank()} cannot see {self.path}. Give --out a folder that all share."
                )
            yield

    def card(self) -> Card | None:
        """Return the card of the run's model, or None if the model is missing or damaged."""
        with suppress(OSError, PosableError):
            return read_header(self.model).card
        return None

    def record_of(self, stage: str) -> TrainingRecord | None:
        """Return what the run's model records of a stage's training, or None if it holds no result of that stage."""
        if (card := self.card()) is None:
            return None
        return next(reversed(card.training), None) if stage == "generator" else getattr(card, stage)

    def keep_finished_model(self) -> Path | None:
        """Copy the run's model into finished/ and return the copy, or None if there is no model to keep.

        The name holds the file's digest, so no copy ever replaces a different one.
        """
        if self.card() is None:
            return None
        record = self.record_of(self.first_stage)
        name = f"step-{record.steps if record else 0:07d}-{digest_of(self.model)[:12]}.safetensors"
        copy = self.path / FINISHED_FOLDER_NAME / name
        if not copy.exists():
            with replacing(copy) as file, self.model.open("rb") as original:
                shutil.copyfileobj(original, file)
        return copy

    def _claim(self, held: ExitStack) -> None:
        self.check_usable()
        with self._explaining_failure():
            self.path.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(self.path / _LOCK_NAME, blocking=False))
            if self.model.exists() and self.card() is None:
                raise PosableError(
                    f"{self.model} is damaged, or this posable did not write it.\n"
                    "Move it away, and the same command writes it again from the checkpoints."
                )
            self._remove_partial_files()

    def _remove_partial_files(self) -> None:
        """Remove the temporary files that a killed training process left. Other programs may be writing theirs."""
        for partial in (*self.path.glob(".*.partial"), *self.path.glob(f"{FINISHED_FOLDER_NAME}/.*.partial")):
            if _PARTIAL_FILE.fullmatch(partial.name):
                partial.unlink()

    def _model_copies(self) -> list[Path]:
        return [self.best, *self.path.glob(SNAPSHOT_PATTERN)]

    def _written_without_ledger(self) -> list[Path]:
        """Return the files that training wrote here before run folders had a ledger."""
        return [*migrations.report_and_sheets(self.path / REPORT_NAME), *self._model_copies()]

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except filelock.Timeout as error:
            raise PosableError(f"Another process is training in {self.path}. Stop it, or change --out.") from error
        except OSError as error:
            raise PosableError(f"Cannot use {self.path} as a run folder: {error.strerror}. Change --out.") from error


def _is_in_the_way(entry: Path) -> bool:
    """Return whether a file keeps its folder from becoming a run. Hidden files do only if a run would replace them."""
    if entry.name == _LOCK_NAME:
        return entry.stat().st_size > 0
    return entry.name in (_START_NAME, LEDGER_NAME) or not entry.name.startswith(".")


class StageFiles:
    """The settings file and the checkpoint of one stage. Those of a later stage start with the stage's name."""

    def __init__(self, folder: RunFolder, stage: str) -> None:
        self.folder = folder
        self.stage = stage
        self.is_first = stage == folder.first_stage
        self.checkpoint = folder.path / (_CHECKPOINT_NAME if self.is_first else f"{stage}-{_CHECKPOINT_NAME}")
        self._settings = folder.path / (RUN_SETTINGS_NAME if self.is_first else f"{stage}-run.json")
        self._start = folder.path / _START_NAME

    def read_settings(self, kind: type[Settings], generator: Generator | None = None) -> Settings | None:
        """Return the stored settings, or None if there is nothing to resume. A later stage gives its `generator`."""
        return distributed.run_on_rank0(lambda: self._read_settings(kind, generator))

    def write_settings(self, settings: StageSettings) -> None:
        with replacing(self._settings) as file:
            file.write(settings.model_dump_json(indent=2).encode())

    def restore(self, objective: Objective) -> TrainState:
        """Load the checkpoint or, before there is one, the state at step 0."""
        path = self.checkpoint if self.checkpoint.exists() else self._start
        try:
            return load_checkpoint(path, objective)
        except DamagedCheckpointError as error:
            raise self._damaged(path, str(error)) from error

    def save_start(self, objective: Objective, state: TrainState) -> None:
        """Save step 0 apart from the checkpoint, so that a run with no saved step can restart with other settings."""
        save_checkpoint(self._start, objective, state)

    def save(self, objective: Objective, state: TrainState) -> None:
        save_checkpoint(self.checkpoint, objective, state)
        self._start.unlink(missing_ok=True)

    def _read_settings(self, kind: type[Settings], generator: Generator | None) -> Settings | None:
        run = self.folder.path
        if not self.checkpoint.exists():
            if self.is_first and self.folder.model.exists():
                raise PosableError(
                    f"{run} has a model but no {_CHECKPOINT_NAME} to resume from.\n"
                    f"To go on from that model, use --from {run} with a new --out."
                )
            return None
        try:
            stored = json.loads(self._settings.read_bytes())
            if stored["version"] not in range(1, RUN_VERSION + 1):
                raise PosableError(
                    f"{self._settings} has version {stored['version']}, and this posable reads up to {RUN_VERSION}. "
                    "Upgrade posable."
                )
            if (trains := stored.get("trains", "generator")) != self.stage:
                raise PosableError(f"The run in {run} trains the {trains}. Give --out a new folder.")
            return kind.model_validate(self._migrated(stored, generator))
        except DamagedCheckpointError as error:
            raise self._damaged(self.checkpoint, str(error)) from error
        except ValidationError as error:
            raise self._damaged(self._settings, first_problem(error)) from error
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise self._damaged(self._settings, repr(error)) from error

    def _migrated(self, stored: dict[str, Any], generator: Generator | None) -> dict[str, Any]:
        if stored["version"] == 1:
            state = read_train_state(self.checkpoint)
            if generator is None:
                stored = migrations.migrate_generator_settings(stored, state, self.folder.card())
            else:
                record = self.folder.record_of(self.stage)
                stored = migrations.migrate_later_stage_settings(stored, state, record, generator)
        if stored["version"] == 2:
            stored = migrations.migrate_settings_to_3(stored)
        return migrations.migrate_settings_to_4(stored) if stored["version"] == 3 else stored

    def _damaged(self, path: Path, cause: str) -> PosableError:
        if self.is_first:
            way_out = f"To go on from the run's model, use --from {self.folder.path} with a new --out."
        else:
            way_out = f"Delete {self.checkpoint} to begin that stage again."
        return PosableError(f"{path} is damaged ({cause}).\n{way_out}")

"""The checkpoint file: the weights, the optimisers and the `TrainState` of one stage."""

import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from posable.core.devices import is_out_of_memory
from posable.core.files import replacing
from posable.training.budget import TrainState
from posable.training.config import RUN_VERSION
from posable.training.migrations import had_other_losses, migrate_checkpoint, migrate_objective
from posable.training.objective import Objective


class DamagedCheckpointError(Exception):
    """A checkpoint cannot be read, or does not fit its objective. The argument names the cause."""


def save_checkpoint(path: Path, objective: Objective, state: TrainState) -> None:
    # Through memory, because torch reports a full disk as an error with no cause.
    content = io.BytesIO()
    torch.save({"version": RUN_VERSION, "state": vars(state), "objective": objective.state_dict()}, content)
    with replacing(path) as file:
        file.write(content.getbuffer())


def load_checkpoint(path: Path, objective: Objective) -> TrainState:
    """Restore the objective's weights and optimisers, and return the state that they were saved at."""
    with _opened(path) as checkpoint:
        objective.load_state_dict(migrate_objective(checkpoint, objective.state_dict()))
        return TrainState(**checkpoint["state"])


def read_train_state(path: Path) -> TrainState:
    """Return a checkpoint's state without reading its tensors."""
    with _opened(path, device="meta") as checkpoint:
        return TrainState(**checkpoint["state"])


def is_of_earlier_recipe(path: Path) -> bool:
    """Return whether a checkpoint was trained under losses that have changed since."""
    with _opened(path, device="meta") as checkpoint:
        return had_other_losses(checkpoint)


@contextmanager
def _opened(path: Path, device: str = "cpu") -> Iterator[dict[str, Any]]:
    try:
        yield migrate_checkpoint(torch.load(path, map_location=device, weights_only=True))
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError, ValueError, TypeError) as error:
        if is_out_of_memory(error):
            raise
        raise DamagedCheckpointError(type(error).__name__) from error

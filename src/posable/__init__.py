"""A folder of pictures becomes a generator that you can pose."""

from importlib import import_module
from typing import TYPE_CHECKING

from posable.core.errors import (
    AssumptionWarning,
    DeviceWarning,
    OfflineWarning,
    OmissionWarning,
    PoorFitWarning,
    PosableError,
)
from posable.training.callbacks import events
from posable.training.callbacks.events import TrainingCancelledError

if TYPE_CHECKING:
    from posable.batch.applying import apply
    from posable.core.model import Model
    from posable.data.reading import read_image
    from posable.edit.drag.gesture import DragResult
    from posable.editor import Editor
    from posable.evaluate.api import run_evaluation
    from posable.exporters.onnx import export_onnx
    from posable.importers.latents import read_latents
    from posable.loading import load
    from posable.models.generators.wrapped import wrap
    from posable.training.api import plan_training, train, train_encoder, train_transformer
    from posable.training.callbacks.progress import TerminalProgress

__all__ = [
    "AssumptionWarning",
    "DeviceWarning",
    "DragResult",
    "Editor",
    "Model",
    "OfflineWarning",
    "OmissionWarning",
    "PoorFitWarning",
    "PosableError",
    "TerminalProgress",
    "TrainingCancelledError",
    "apply",
    "events",
    "export_onnx",
    "load",
    "plan_training",
    "read_image",
    "read_latents",
    "run_evaluation",
    "train",
    "train_encoder",
    "train_transformer",
    "wrap",
]

# Imported on first use: torch takes seconds, and `posable --help` does not need it.
_HOMES = {
    "DragResult": "posable.edit.drag.gesture",
    "Editor": "posable.editor",
    "Model": "posable.core.model",
    "TerminalProgress": "posable.training.callbacks.progress",
    "apply": "posable.batch.applying",
    "export_onnx": "posable.exporters.onnx",
    "load": "posable.loading",
    "plan_training": "posable.training.api",
    "read_image": "posable.data.reading",
    "read_latents": "posable.importers.latents",
    "run_evaluation": "posable.evaluate.api",
    "train": "posable.training.api",
    "train_encoder": "posable.training.api",
    "train_transformer": "posable.training.api",
    "wrap": "posable.models.generators.wrapped",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'posable' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

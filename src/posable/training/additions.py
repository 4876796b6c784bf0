"""What the runs that add a network to a finished generator share: the transformer's, and the encoder's."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import torch
from pydantic import BaseModel

from posable.analysis.cache import weights_digest
from posable.core.errors import PosableError
from posable.core.files import MODEL_NAME
from posable.core.model import Model
from posable.loading import load, locate
from posable.training import ranks
from posable.training.loop import training_mode
from posable.training.run_folder import RunFolder
from posable.training.settings import RUN_VERSION, Budget, check_unchanged


class AdditionSettings(BaseModel, frozen=True):
    """See docs/formats.md."""

    version: int = RUN_VERSION
    preset: str
    seed: int
    budget: Budget
    generator: str  # the SHA-256 of its weights

    def choices(self) -> dict[str, object]:
        """What the options may not change, by their names."""
        return {"preset": self.preset, "seed": self.seed}


Settings = TypeVar("Settings", bound=AdditionSettings)


class Addition(NamedTuple, Generic[Settings]):
    model: Model
    source: Path  # its file
    folder: RunFolder
    stored: Settings | None  # None unless the run resumes
    began: float


@contextmanager
def own_run(
    model: str | os.PathLike[str] | None,
    out: str | os.PathLike[str],
    kind: type[Settings],
    options: BaseModel,
    device: str | torch.device | None,
) -> Iterator[Addition[Settings]]:
    """In a folder of its own."""
    source, folder = locate(model), RunFolder(Path(out).expanduser())
    if any(map(source.samefile, filter(Path.exists, folder.path.glob("*.safetensors")))):
        raise PosableError(f"{source} is the source, which is never rewritten. Give --out a new folder.")
    began, loaded = time.monotonic(), load(source, device=ranks.join(device).device)
    with folder.claimed(), training_mode():
        if stored := folder.read_settings(kind):
            check_unchanged(options, stored.choices(), folder.path)
            if stored.generator != weights_digest(loaded.generator):
                raise PosableError(f"The run in {folder.path} began on another generator. Give --out a new folder.")
        yield Addition(loaded, source, folder, stored, began)


def stage_of(run: RunFolder, kind: type[Settings], device: torch.device) -> Addition[Settings]:
    """In a generator's own run, which the caller has claimed. If the generator has changed, it starts again."""
    began, model = time.monotonic(), load(run.path, device=device)
    folder = run.for_stage(kind.model_fields["trains"].default)
    stored = folder.read_settings(kind)
    if stored and stored.generator != weights_digest(model.generator):
        ranks.led(folder.checkpoint.unlink)
        stored = None
    return Addition(model, run.path / MODEL_NAME, folder, stored, began)

"""The real pictures of a run: reading them, sampling batches of them, and checking that they have not changed."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.pictures import to_tensor
from posable.data.dataset import Dataset
from posable.data.manifest import differences
from posable.data.sources import Source
from posable.data.survey import Fit, no_pictures
from posable.training import distributed
from posable.training.callbacks.dispatch import emit, task
from posable.training.callbacks.events import Notice
from posable.training.config import RunSettings, StageSettings
from posable.training.objective import RealSampler


@dataclass(frozen=True)
class Pictures:
    dataset: Dataset

    @property
    def name(self) -> str:
        return name_of(self.dataset.source)

    @property
    def fingerprint(self) -> str:
        return self.dataset.survey.fingerprint

    def sampler(self, *, mirror: bool, device: torch.device) -> RealSampler:
        """Return a function that samples batches with replacement. `mirror` flips half of the pictures."""

        def sample(count: int, random: torch.Generator) -> Tensor:
            chosen = torch.randint(len(self.dataset), (count,), generator=random)
            pixels = torch.from_numpy(self.dataset.load(chosen.tolist()))
            if mirror:
                pixels = torch.where(torch.rand(count, 1, 1, 1, generator=random) < 0.5, pixels.flip(2), pixels)
            return to_tensor(pixels, device)

        return sample

    def close(self) -> None:
        self.dataset.close()


def read_pictures(source: Source, size: int, fit: Fit, cache_folder: Path) -> Pictures:
    """Decode every picture once into a temporary cache, and report the files that are skipped."""
    with task("reading pictures", len(source.names)) as advance:
        dataset = Dataset(source, size, fit, cache_folder, lambda: advance(1), distributed.world_size())
    for skipped in dataset.survey.skipped:
        emit(Notice(f"skipped {skipped.reason}"))
    if not dataset:
        dataset.close()
        raise no_pictures(source)
    return Pictures(dataset)


def check_generator_pictures(settings: RunSettings, pictures: Pictures, manifest: Path) -> None:
    """Raise PosableError unless every rank has the pictures that the generator's run began on."""
    dataset = pictures.dataset
    run = manifest.parent
    if settings.fingerprint and settings.fingerprint != pictures.fingerprint:
        changes = differences(dataset, manifest) or f"{len(dataset)} that differ from them"
        raise PosableError(
            f"The run in {run} began on other pictures, {settings.pictures} in {settings.data}. Here are "
            f"{changes}.\nRestore them or, to go on with these, use --from {run} with a new --out."
        )
    if distributed.run_on_rank0(lambda: pictures.fingerprint) != pictures.fingerprint:
        raise PosableError(f"The ranks find different pictures in {dataset.source.path}. Give every machine the same.")


def check_later_stage_pictures(stored: StageSettings, pictures: Pictures | None, manifest: Path) -> None:
    """Raise PosableError unless a later stage's own run is resumed with the pictures that it began on, if any."""
    if stored.fingerprint != (pictures and pictures.fingerprint):
        began_on = f"the pictures in {stored.data}" if stored.data else "generated pictures alone"
        if pictures and (changes := differences(pictures.dataset, manifest)):
            began_on += f", which now has {changes}"
        raise PosableError(f"The run in {manifest.parent} began on {began_on}. Give the same --data, or a new --out.")


def name_of(source: Source) -> str:
    """Return the name of a folder or zip without its path, which a shared model must not reveal."""
    return source.path.resolve().name.encode(errors="replace").decode()  # JSON takes only valid text

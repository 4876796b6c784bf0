"""The real pictures of a run: reading them, sampling batches of them, and checking that they have not changed."""

import functools
import math
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.pictures import to_tensor
from posable.core.transfer import upload
from posable.data.dataset import Dataset
from posable.data.frames import describe_thinning
from posable.data.manifest import differences, stored_crops
from posable.data.proportions import Size
from posable.data.sources import Source
from posable.data.survey import Fit, Framing, describe_skipped, no_pictures
from posable.perception.resnet import search_features
from posable.subject.sets.crops import NO_SUBJECT, find_crops, small_subject_warning, subject_coverage
from posable.subject.sets.sample import quick_sample
from posable.training import distributed
from posable.training.callbacks.dispatch import emit, task
from posable.training.callbacks.events import Notice
from posable.training.config import RunSettings, StageSettings
from posable.training.objective import RealSampler
from posable.training.verdict import small_set_warning

_HURRIED = "There is little time to find the subject, so small ones may be cropped loosely. More minutes avoid that."


@dataclass(frozen=True)
class Pictures:
    dataset: Dataset

    @property
    def name(self) -> str:
        return name_of(self.dataset.source)

    @property
    def fingerprint(self) -> str:
        return self.dataset.survey.fingerprint

    @property
    def settings(self) -> dict[str, object]:
        """The fields of a new stage's settings that say which pictures it began on."""
        return {"data": self.name, "fingerprint": self.fingerprint, "unpacks": self.dataset.source.has_unpacked}

    def sampler(self, *, mirror: bool, device: torch.device) -> RealSampler:
        """Return a function that samples batches with replacement. `mirror` flips half of the pictures."""

        def sample(count: int, random: torch.Generator) -> Tensor:
            chosen = torch.randint(len(self.dataset), (count,), generator=random)
            pixels = upload(torch.from_numpy(self.dataset.load(chosen.tolist())), device)
            if mirror:
                is_flipped = upload(torch.rand(count, 1, 1, 1, generator=random) < 0.5, device)
                pixels = torch.where(is_flipped, pixels.flip(2), pixels)
            return to_tensor(pixels, device)

        return sample

    def close(self) -> None:
        self.dataset.close()


def framing_for(
    source: Source, fit: Fit, manifest: Path, device: torch.device, deadline: float = math.inf, *, is_resumed: bool
) -> Framing:
    """Return how a run frames its pictures. The subject is sought once, on rank 0, and its crops are stored.

    That search hurries if it would end after `deadline`, which is on the clock of `time.monotonic`.
    """
    if fit != "subject":
        return fit
    if is_resumed:
        return distributed.run_on_rank0(lambda: stored_crops(source, manifest))
    warn_once = functools.cache(lambda: emit(Notice(_HURRIED, is_warning=True)))

    def is_late(seconds_needed: float) -> bool:
        if time.monotonic() + seconds_needed <= deadline:
            return False
        warn_once()
        return True

    return distributed.run_on_rank0(lambda: find_crops(source, search_features(device), task, is_late=is_late))


def measure_subject(pictures: Pictures, device: torch.device) -> float | None:
    """Return how much of a training picture the subject covers, or None if that cannot be told."""
    framing = pictures.dataset.framing
    if not isinstance(framing, str):
        return 1.0 if framing else None

    def measure() -> float | None:
        sample = quick_sample(pictures.dataset.source)
        return subject_coverage(sample, search_features(device), framing) if sample else None

    return distributed.run_on_rank0(measure)


def picture_warnings(settings: RunSettings) -> list[str]:
    """Return what is wrong with a run's pictures."""
    return [*early_warnings(settings, settings.pictures), *filter(None, [_framing_warning(settings)])]


def early_warnings(settings: RunSettings, count: int) -> tuple[str, ...]:
    """Return what shows before so many pictures are read. A few are enough for a model that is trained already."""
    too_few = None if settings.origin else small_set_warning(count)
    return tuple(filter(None, (too_few, settings.cut_off_warning)))


def _framing_warning(settings: RunSettings) -> str | None:
    """Return a warning if the subject is small in a run's pictures, or `--fit subject` found none."""
    if settings.fit == "subject":
        return None if settings.subject_coverage else NO_SUBJECT
    warning = small_subject_warning(settings.subject_coverage)
    return warning and f"{warning}\nStart again with --fit subject and a new --out; posable check shows those crops."


def read_pictures(source: Source, size: Size, framing: Framing, cache_folder: Path) -> Pictures:
    """Decode every picture once into a temporary cache, and report the files that are skipped."""
    with task("reading pictures", len(source.names)) as advance:
        dataset = Dataset(source, size, framing, cache_folder, lambda: advance(1), distributed.world_size())
    for line in describe_skipped(dataset.survey.skipped):
        emit(Notice(line))
    if source.clips:
        emit(Notice(describe_thinning(source.clips)))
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
    if settings.fingerprint:
        _check_crops(dataset, manifest)
    if distributed.run_on_rank0(lambda: pictures.fingerprint) != pictures.fingerprint:
        raise PosableError(f"The ranks find different pictures in {dataset.source.path}. Give every machine the same.")


def check_later_stage_pictures(stored: StageSettings, pictures: Pictures | None, manifest: Path) -> None:
    """Raise PosableError unless a later stage's own run is resumed with the pictures that it began on, if any."""
    if stored.fingerprint != (pictures and pictures.fingerprint):
        began_on = f"the pictures in {stored.data}" if stored.data else "generated pictures alone"
        if pictures and (changes := differences(pictures.dataset, manifest)):
            began_on += f", which now has {changes}"
        raise PosableError(f"The run in {manifest.parent} began on {began_on}. Give the same --data, or a new --out.")
    if pictures:
        _check_crops(pictures.dataset, manifest)


def _check_crops(dataset: Dataset, manifest: Path) -> None:
    if not isinstance(dataset.framing, str) and not dataset.framing.keys() >= set(dataset.survey.usable):
        raise PosableError(
            f"{manifest}, which holds the run's crops, is missing or damaged.\n"
            "Restore it, or start from the run's model with a new --out."
        )


def name_of(source: Source) -> str:
    """Return the name of the data without its path, which a shared model must not reveal."""
    return source.path.resolve().name.encode(errors="replace").decode()  # JSON takes only valid text

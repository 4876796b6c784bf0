"""The real pictures of a run."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from posable.core.pictures import to_tensor
from posable.core.terminal import progress_bar, say
from posable.data.dataset import Dataset
from posable.data.sources import Source
from posable.data.survey import Fit, no_pictures
from posable.training import ranks
from posable.training.objective import Draw


@dataclass(frozen=True)
class Pictures:
    dataset: Dataset

    @property
    def name(self) -> str:
        return name_of(self.dataset.source)

    @property
    def fingerprint(self) -> str:
        return self.dataset.survey.fingerprint

    def drawing(self, *, mirror: bool, device: torch.device) -> Draw:
        def draw(count: int, random: torch.Generator) -> Tensor:
            chosen = torch.randint(len(self.dataset), (count,), generator=random)
            pixels = torch.from_numpy(self.dataset.load(chosen.tolist()))
            if mirror:
                pixels = torch.where(torch.rand(count, 1, 1, 1, generator=random) < 0.5, pixels.flip(2), pixels)
            return to_tensor(pixels, device)

        return draw

    def close(self) -> None:
        self.dataset.close()


def read_pictures(source: Source, size: int, fit: Fit, cache_folder: Path) -> Pictures:
    with progress_bar("reading pictures", len(source.names)) as advance:
        dataset = Dataset(source, size, fit, cache_folder, lambda: advance(1), ranks.count())
    for skipped in dataset.survey.skipped:
        say(f"skipped {skipped.reason}")
    if not dataset:
        dataset.close()
        raise no_pictures(source)
    return Pictures(dataset)


def name_of(source: Source) -> str:
    return source.path.resolve().name.encode(errors="replace").decode()  # JSON takes only valid text

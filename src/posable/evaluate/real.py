"""Features of real pictures, cached by the files' contents."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
from filelock import FileLock
from huggingface_hub import cached_assets_path
from PIL import Image

from posable.core.errors import PosableError
from posable.core.files import FINISHED_FOLDER_NAME, MANIFEST_NAME, replacing
from posable.core.model import Model
from posable.core.terminal import progress_bar, say_line
from posable.data.manifest import stored_crops
from posable.data.sources import Source
from posable.data.survey import CENTRE, Crops, Fit, Framing, Skipped, read_fitted
from posable.evaluate.features import Features, Network
from posable.evaluate.sampling import batches
from posable.perception.resnet import search_features
from posable.subject.sets.crops import find_crops

_CACHE_FORMAT = 1


class RealPictures:
    """Reads a source's pictures as squares, and their features. `order` shuffles them by content, not by name.

    With the fit "subject", a picture has the crop that the model's run trained on. Only if it has none is its subject
    sought, and only once it is needed.
    """

    def __init__(self, source: Source, model: Model, size: int, fit: Fit, mode: str, seed: int) -> None:
        self._source = source
        self._size = size
        self._fit = fit
        self._device = model.generator.device
        self._crops = _trained_crops(source, model) if fit == "subject" else {}
        self._mode = mode
        self._reported: set[Skipped] = set()
        with progress_bar("reading pictures", len(source.names)) as advance:
            self._digests = []
            for index in range(len(source.names)):
                self._digests.append(source.digest(index))
                advance(1)
        by_content = sorted(range(len(self._digests)), key=self._digests.__getitem__)
        self.order: list[int] = np.random.default_rng(seed).permutation(by_content).tolist()

    def images(self, indices: Sequence[int]) -> Iterator[Image.Image]:
        """Yield the pictures among these files. Each file that is skipped is reported once."""
        for outcome in read_fitted(self._source, indices, (self._size, self._size), self._framing(indices)):
            if not isinstance(outcome, Skipped):
                yield outcome.image.convert(self._mode)
            elif outcome not in self._reported:
                self._reported.add(outcome)
                say_line(f"skipped {outcome.reason}", error=True)

    def features(self, network: Network, indices: Sequence[int]) -> Features:
        """Return the features of the pictures among these files, from the cache if they have been measured before."""
        framing = self._framing(indices)
        described = framing if isinstance(framing, str) else [*framing.values()]
        key = hashlib.sha256(f"{_CACHE_FORMAT} {self._size} {described} {self._mode}".encode())
        key.update(b"".join(self._digests[index] for index in indices))
        try:
            path = Path(cached_assets_path("posable", "features", network.name), key.hexdigest())
            with FileLock(path.with_suffix(".lock")):
                if not path.is_file():
                    measured = self._measure(network, indices)
                    with replacing(path) as file:
                        measured.write_to(file)
            return Features(path.open("rb"))
        except (OSError, ValueError) as error:
            raise PosableError(f"Cannot cache features ({error}). Set HF_ASSETS_CACHE to another folder.") from error

    def _framing(self, indices: Sequence[int]) -> Framing:
        if self._fit != "subject":
            return self._fit
        if missing := [index for index in indices if index not in self._crops]:
            found = find_crops(self._source, search_features(self._device), progress_bar, missing)
            self._crops |= dict.fromkeys(missing, CENTRE) | found
        return {index: self._crops[index] for index in indices}

    def _measure(self, network: Network, indices: Sequence[int]) -> Features:
        features = Features()
        with progress_bar(f"real pictures, {network.name}", len(indices)) as advance:
            for images in batches(self.images(indices)):
                features.append(network(images))
                advance(len(images))
        return features


def _trained_crops(source: Source, model: Model) -> Crops:
    """Return the crops in the manifest of the run folder that the model lies in, if it lies in one."""
    if model.source is None:
        return {}
    folder = model.source.parent
    return stored_crops(source, (folder.parent if folder.name == FINISHED_FOLDER_NAME else folder) / MANIFEST_NAME)


def trained_fit(model: Model) -> Fit:
    """Return how the model's last training run made its pictures square."""
    fit = model.card.training[-1].settings.get("fit") if model.card.training else None
    return next((each for each in get_args(Fit) if each == fit), "crop")

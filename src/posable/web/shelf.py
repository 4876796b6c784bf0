"""The models that the page can open: those it was started with, and those that were uploaded to it."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from weakref import WeakValueDictionary

from posable.analysis.cache import identity_of
from posable.core.errors import PosableError
from posable.core.files import digest_of
from posable.core.model import Model
from posable.core.model_file import read_header, write_model

MAX_UPLOADED = 4  # on disk, and open at once
_IDENTITY = 64
_KEY = re.compile(r"[0-9a-f]{80}")  # of an upload: its generator's identity, which is a given model's key, and more


class Shelf:
    def __init__(self, given: Mapping[str, Model], load: Callable[[Path], Model], folder: Path) -> None:
        """`given` are by their titles; a new tab gets the first."""
        self._load, self._folder = load, folder
        self._given: dict[str, tuple[str, Model]] = {}
        for title, model in given.items():
            self._given.setdefault(identity_of(model.generator), (title, model))
        self._open: WeakValueDictionary[str, Model] = WeakValueDictionary()
        self.first = next(iter(self._given))

    def titles(self) -> dict[str, str]:
        """By key."""
        given = {key: title for key, (title, _) in self._given.items()}
        return given | {file.stem: _title(file) for file in self._uploaded()}

    def take(self, key: str) -> tuple[str, Model]:
        """Or else a model with the same generator."""
        keys = [key, *self._given, *(file.stem for file in self._uploaded())]
        known = set(keys[1:])
        key = next((each for each in keys if each in known and each[:_IDENTITY] == key[:_IDENTITY]), "")
        if not key:
            raise PosableError("That work was made with a model that is not open here. Open it, then look in Library.")
        if key in self._given:
            return self._given[key]
        file = self._folder / f"{key}.safetensors"
        if (model := self._open.get(key)) is None:
            if len(self._open) >= MAX_UPLOADED:
                raise PosableError(f"{MAX_UPLOADED} uploaded models are open already. Close one's tabs first.")
            self._open[key] = model = self._load(file)
        file.touch()
        return _title(file), model

    def add(self, upload: Path, name: str) -> str:
        """Keep an uploaded file in our own format, and return its key."""
        try:
            model = self._load(upload)
        except PosableError as error:
            raise PosableError(str(error).replace(str(upload), name)) from error
        key = identity_of(model.generator) + digest_of(upload)[:16]
        write_model(self._folder / f"{key}.safetensors", model)
        (self._folder / f"{key}.txt").write_text(name, "utf-8", "replace")
        for file in self._uploaded()[MAX_UPLOADED:]:
            file.unlink()
            file.with_suffix(".txt").unlink(missing_ok=True)
        return key

    def _uploaded(self) -> list[Path]:
        ours = [file for file in self._folder.glob("*.safetensors") if _KEY.fullmatch(file.stem)]
        return sorted(ours, key=lambda file: -file.stat().st_mtime)


def _title(file: Path) -> str:
    name = file.with_suffix(".txt")
    return name.read_text("utf-8") if name.is_file() else read_header(file).family

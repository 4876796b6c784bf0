"""The models that saved work can find by itself: those in the Library, in the package, and in a nearby run."""

import hashlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from pydantic import BaseModel, ValidationError

from posable.core.errors import PosableError
from posable.core.files import FINISHED_FOLDER_NAME, RUN_SETTINGS_NAME, digest_of, make_private_folder, replacing
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.core.model_file import is_model_file, write_model
from posable.edit.session.model_reference import ModelReference
from posable.loading import load
from posable.zoo import BUNDLED_MODELS

_KEY = re.compile(r"[0-9a-f]{80}")


class ModelEntry(NamedTuple):
    key: str
    title: str
    size: int  # the bytes that it takes in the Library; 0 if no copy is kept there
    time: float | None  # when that copy was made, in seconds since 1970


class _Label(BaseModel):
    """The file beside a kept model, which tells what it is without loading it."""

    version: int = 1
    model: ModelReference
    sha256: str = ""  # of the model's file; release 0.6 and earlier wrote none


class ModelStore:
    """Keeps copies of models in a folder until the user removes them. Only models in use stay in memory.

    A key names one whole model, with its transformer, encoder and card. A bundled model's key is its NAME@VERSION.
    """

    def __init__(self, folder: Path, load: Callable[[Path], Model] = load) -> None:
        self._folder = folder
        self._load = load
        self._offered: dict[str, tuple[Model, ModelReference]] = {}
        self._in_use: WeakValueDictionary[str, Model] = WeakValueDictionary()
        self._references: dict[str, ModelReference] = {}
        self._loading = threading.Lock()

    def offer(self, model: Model, title: str | None = None) -> str:
        """Hold a model that was opened elsewhere, without copying it yet, and return its key."""
        key = self.key_of(model)
        self._in_use[key] = model
        if key not in BUNDLED_MODELS:
            self._offered[key] = model, ModelReference.to(model, title or name_of(model))
        return key

    def keep(self, model: Model, title: str | None = None) -> str:
        """Copy a model into the folder, unless it is bundled or a whole copy is there, and return its key."""
        key = self.key_of(model)
        if key not in BUNDLED_MODELS and not self._has_whole_copy(key):
            offered = self._offered[key][1].name if key in self._offered else None
            self._write_copy(key, model, title or offered or name_of(model))
        return key

    def add(self, upload: Path, name: str) -> str:
        """Keep a model from a temporary file that the user knows by `name`, and return its key."""
        try:
            model = self._load(upload)
        except PosableError as error:
            raise PosableError(str(error).replace(str(upload), name)) from error
        key = self.key_of(model)
        if key not in BUNDLED_MODELS:  # even over a copy that looks whole, as an older one has no checksum
            self._write_copy(key, model, name)
        return key

    def copy_of(self, key: str) -> Path:
        """Return the file of a kept model, once it is known to be whole."""
        if not (file := self._file(key)).exists():
            raise PosableError("That model is no longer in the Library.")
        if not self._has_whole_copy(key):
            name = label.model.name if (label := self._label(key)) else "that model"
            raise PosableError(f"The Library's copy of {name} is damaged. Open the model's file again to repair it.")
        return file

    def remove(self, key: str) -> None:
        """Delete the copy of a model."""
        for suffix in (".safetensors", ".json", ".txt"):
            self._file(key).with_suffix(suffix).unlink(missing_ok=True)

    def open(self, key: str) -> Model:
        """Return the model that has this key. Callers that ask for the same one share it."""
        with self._loading:
            if (model := self._in_use.get(key)) is None:
                model = self._load(BUNDLED_MODELS.get(key) or self.copy_of(key))
                self._in_use[key] = model
            return model

    def key_of(self, model: Model) -> str:
        """Return the key under which a model is, or would be, held."""
        if key := next((key for key, each in list(self._in_use.items()) if each is model), None):
            return key
        key = _content_key(model)
        bundled = _bundled_name(model)
        return bundled if bundled and _content_key(self.open(bundled)) == key else key

    def entries(self) -> list[ModelEntry]:
        """List the offered models, the bundled ones, and then the kept ones from the newest."""
        kept = {file.stem: ((status := file.stat()).st_size, status.st_mtime) for file in self._kept_files()}
        keys = dict.fromkeys([*self._offered, *BUNDLED_MODELS, *kept])
        return [ModelEntry(key, self.title(key), *kept.get(key, (0, None))) for key in keys]

    def title(self, key: str) -> str:
        """Return what people call the model that has this key."""
        if key in BUNDLED_MODELS:
            return f"{key} (bundled)"
        try:
            return self.reference(key).name
        except PosableError:
            return "A damaged model"

    def reference(self, key: str) -> ModelReference:
        """Return the name and the hashes of the model that has this key."""
        if key in self._offered:
            return self._offered[key][1]
        if key not in self._references:
            is_bundled = key in BUNDLED_MODELS
            self._references[key] = ModelReference.to(self.open(key), key) if is_bundled else self._read_label(key)
        return self._references[key]

    def find(self, wanted: ModelReference, prefer: str | None = None, near: Iterable[Path] = ()) -> str | None:
        """Return the key of a model that draws what `wanted` drew, or None. One with the same seeds is preferred.

        `prefer` is the key to try first. The runs that hold an offered model, or a file in `near`, are searched last.
        A damaged copy is returned only if nothing else fits, so that opening it says what is wrong.
        """
        fallback = damaged = None
        for key, reference in self._candidates(wanted, prefer, near):
            if not wanted.is_drawn_by(reference):
                continue
            if not (key in self._in_use or key in BUNDLED_MODELS or self._has_whole_copy(key)):
                damaged = key
            elif key == prefer or wanted.seeds in ("", reference.seeds):
                return key
            else:
                fallback = fallback or key
        return fallback or damaged

    def rival_of(self, model: Model, wanted: ModelReference) -> str | None:
        """Name another model here that `wanted` fits too but that draws differently, as a version 1 hash allows."""
        if wanted.picture:
            return None
        picture = identity_of(model.generator).picture
        others = (reference for _, reference in self._candidates(wanted, None, ()))
        return next((each.name for each in others if wanted.is_drawn_by(each) and each.picture != picture), None)

    def _candidates(
        self, wanted: ModelReference, prefer: str | None, near: Iterable[Path]
    ) -> Iterator[tuple[str, ModelReference]]:
        keys = [*self._offered, *BUNDLED_MODELS, *(file.stem for file in self._kept_files())]
        for key in sorted(keys, key=lambda each: each != prefer):
            with suppress(PosableError):
                yield key, self.reference(key)
        sources = [model.source for model, _ in self._offered.values() if model.source]
        for run in dict.fromkeys(filter(None, map(run_holding, [*sources, *near]))):
            for file in sorted([*run.glob("*.safetensors"), *run.glob(f"{FINISHED_FOLDER_NAME}/*.safetensors")])[::-1]:
                with suppress(PosableError):
                    model = self._load(file)
                    if wanted.is_drawn_by(reference := ModelReference.to(model)):
                        yield self.offer(model), reference

    def _write_copy(self, key: str, model: Model, title: str) -> None:
        """Write a model's file and its label. A copy that is replaced keeps its title."""
        try:
            make_private_folder(self._folder.parent)
            make_private_folder(self._folder)
        except OSError as error:
            raise PosableError(f"Cannot keep the model in {self._folder}: {error.strerror}.") from error
        file = self._file(key)
        label = self._label(key) if file.exists() else None
        reference = ModelReference.to(model, label.model.name if label else title)
        self._write_label(key, reference)  # first, so that no copy is ever without its title
        write_model(file, model, private=True)
        self._write_label(key, reference, digest_of(file))
        self._references.pop(key, None)

    def _has_whole_copy(self, key: str) -> bool:
        """Return whether a model's file matches its checksum or, if it has none, is at least not cut short."""
        file = self._file(key)
        with suppress(OSError, PosableError):
            if (label := self._label(key)) and label.sha256:
                status = file.stat()
                return _digest_once(file, status.st_size, status.st_mtime_ns) == label.sha256
            return is_model_file(file)
        return False

    def _label(self, key: str) -> _Label | None:
        with suppress(OSError, ValidationError):
            return _Label.model_validate_json(self._file(key).with_suffix(".json").read_bytes())
        return None

    def _read_label(self, key: str) -> ModelReference:
        """Read a kept model's label. One that was kept with only a title in a .txt file gets its label now."""
        if label := self._label(key):
            return label.model
        model = self.open(key)
        title = self._file(key).with_suffix(".txt")
        reference = ModelReference.to(model, title.read_text("utf-8") if title.is_file() else model.generator.family)
        with suppress(PosableError):
            self._write_label(key, reference)
        return reference

    def _write_label(self, key: str, reference: ModelReference, sha256: str = "") -> None:
        with replacing(self._file(key).with_suffix(".json"), private=True) as file:
            file.write(_Label(model=reference, sha256=sha256).model_dump_json().encode())

    def _kept_files(self) -> list[Path]:
        files = [file for file in self._folder.glob("*.safetensors") if _KEY.fullmatch(file.stem)]
        return sorted(files, key=lambda file: -file.stat().st_mtime)

    def _file(self, key: str) -> Path:
        if not _KEY.fullmatch(key):
            raise PosableError("There is no such model in the Library.")
        return self._folder / f"{key}.safetensors"


def run_holding(file: Path) -> Path | None:
    """Return the run folder that a file lies in, if any."""
    return next((folder for folder in file.absolute().parents[:2] if (folder / RUN_SETTINGS_NAME).is_file()), None)


def name_of(model: Model) -> str:
    """Return a name by which people can tell a model. It is never a path, as sessions are passed on."""
    source = model.source
    if source is None:
        return f"an unsaved {model.generator.family}"
    if bundled := _bundled_name(model):
        return bundled
    if _KEY.fullmatch(source.stem):
        return ModelStore(source.parent).title(source.stem)
    run = run_holding(source)
    name = f"{run.name}, step {model.card.training[-1].steps}" if run and model.card.training else source.name
    return name.encode(errors="replace").decode()  # JSON takes only valid text


@lru_cache
def _digest_once(file: Path, _size: int, _modified: int) -> str:
    """Hash a file once for each size and time that it has, as every save of a piece of work checks its model."""
    return digest_of(file)


def _bundled_name(model: Model) -> str | None:
    source = model.source and model.source.resolve()
    return next((name for name, file in BUNDLED_MODELS.items() if file.resolve() == source), None)


def _content_key(model: Model) -> str:
    """Return the hash that decides the model's pictures, followed by a short one of all else that it holds."""
    rest = hashlib.sha256((identity_of(model.generator).seeds + model.card.model_dump_json()).encode())
    for network in filter(None, (model.transformer, model.encoder)):
        for tensor in network.state_dict().values():
            rest.update(tensor.cpu().numpy().tobytes())
    return identity_of(model.generator).picture + rest.hexdigest()[:16]

"""A session as one record and the files that it names, and those as a zip. See docs/formats.md."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.torch
from PIL import Image
from pydantic import ValidationError
from torch import Tensor

from posable.analysis.cache import identity_of
from posable.analysis.drag_space import drag_space
from posable.analysis.sliders import slider_bank
from posable.core.errors import PosableError, first_problem
from posable.core.model import Model
from posable.core.pictures import encoded
from posable.edit.masks import Mask, mask_on
from posable.edit.photo.inversion import Inversion, tunable, with_weights
from posable.edit.photo.source import Frame, Photo, checked_frame, decode_photo
from posable.edit.session.history import History
from posable.edit.session.schema import FORMAT, VERSION, EditRecord, FitRecord, LayerRecord, SessionRecord, Stamp, Turn
from posable.edit.session.session import Painted, Session
from posable.edit.state import Edit, Layer, Pull, Seeds, Turns

RECORD_NAME = "session.json"
MAX_BYTES = 1 << 30  # unpacked
_SHARED_STEPS = 100


class Packer:
    """It hands each file to `keep` once, so packing again after a small change costs little."""

    def __init__(self, model: Model, keep: Callable[[str, bytes], None]) -> None:
        self._model, self._keep = model, keep
        self._known: dict[int, tuple[object, str]] = {}  # holding an object keeps its id from being reused
        self._used: dict[int, tuple[object, str]] = {}

    @property
    def names(self) -> set[str]:
        """Of the files that the last record needs."""
        return {name for _, name in self._known.values()}

    def pack(self, session: Session) -> bytes:
        self._used, fits = {}, list(dict.fromkeys(edit.fit for edit in session.edits if edit.fit))
        painted = session.painted_now(self._model.size)
        record = SessionRecord(
            format=FORMAT,
            version=VERSION,
            model=identity_of(self._model.generator),
            sliders=session.sliders,
            seed=session.seed,
            seeds_drawn=session.seeds_drawn,
            titles=session.titles,
            mask=painted and self._picture(painted.area),
            fits=[self._fit(fit) for fit in fits],
            steps=[self._edit(edit, fits) for edit in session.history.steps],
            position=session.history.position,
            keyframes=[self._edit(edit, fits) for edit in session.keyframes],
        )
        self._known = self._used
        return record.model_dump_json().encode()

    def _fit(self, fit: Inversion) -> FitRecord:
        def weights() -> bytes:
            tensors = {name: value.detach().half().cpu().contiguous() for name, value in tunable(fit.generator).items()}
            return safetensors.torch.save(tensors)

        is_tuned = fit.generator is not self._model.generator
        return FitRecord(
            photo=self._picture(fit.photo.pixels),
            original=fit.photo.digest,
            crop=fit.frame,
            latent=self._array(fit.latent),
            weights=self._name(fit.generator, "safetensors", weights) if is_tuned else None,
            stage=fit.stage,
            mismatch=fit.mismatch,
        )

    def _edit(self, edit: Edit, fits: list[Inversion]) -> EditRecord:
        layers = [
            LayerRecord(
                mask=self._picture(layer.mask.painted),
                anchor=self._array(layer.anchor),
                before=self._array(layer.before),
                after=self._array(layer.after),
                pulled=self._pull(layer.pulled),
                turned=_listed(layer.turned),
            )
            for layer in edit.layers
        ]
        return EditRecord(
            action=edit.action,
            latent=self._array(edit.latent),
            seeded=self._array(edit.seeded),
            seeds=edit.seeds,
            turned=_listed(edit.turned),
            pulled=self._pull(edit.pulled),
            layers=layers,
            fit=fits.index(edit.fit) if edit.fit else None,
        )

    def _pull(self, pulled: Pull) -> str | None:
        return self._array(pulled) if isinstance(pulled, np.ndarray) else None

    def _array(self, values: Tensor | np.ndarray) -> str:
        def content() -> bytes:
            np.save(file := io.BytesIO(), values.cpu().numpy() if isinstance(values, Tensor) else values)
            return file.getvalue()

        return self._name(values, "npy", content)

    def _picture(self, pixels: np.ndarray) -> str:
        return self._name(pixels, "png", lambda: encoded(Image.fromarray(pixels), "PNG", compress_level=3))

    def _name(self, thing: object, suffix: str, content: Callable[[], bytes]) -> str:
        if id(thing) not in self._known:
            data = content()
            name = f"{hashlib.sha256(data).hexdigest()}.{suffix}"
            self._keep(name, data)
            self._known[id(thing)] = thing, name
        return self._used.setdefault(id(thing), self._known[id(thing)])[1]


class _Unpacker:
    """Nothing in a file is trusted to fit the model."""

    def __init__(self, model: Model, record: SessionRecord, read: Callable[[str], bytes]) -> None:
        self._model, self._record, self._read = model, record, read
        self._latent, self._mask, self._photo = (
            cache(self._read_latent),
            cache(self._read_mask),
            cache(self._read_photo),
        )
        self._fits = [self._fit(fit) for fit in record.fits]

    def session(self) -> Session:
        record = self._record
        history, painted = History([*map(self._edit, record.steps)], record.position), None
        if record.mask:
            viewport = history.current.viewport(self._model.size)
            area = self._area(record.mask, viewport.size)
            painted = Painted(area, viewport, mask_on(viewport, area))
        keyframes = tuple(map(self._edit, record.keyframes))
        _require(len({edit.fit for edit in keyframes}) <= 1, "its keyframes are of several photos")
        return Session(history, record.sliders, record.seed, record.seeds_drawn, keyframes, record.titles, painted)

    def _fit(self, fit: FitRecord) -> Inversion:
        photo, generator = self._photo(fit.photo, fit.original), self._model.generator
        frame = checked_frame(fit.crop, photo.size, self._model.size)
        _require(np.allclose(frame, fit.crop, atol=0.5), "a crop has the wrong shape")
        if fit.weights:
            weights = safetensors.torch.load(self._read(fit.weights))
            shapes = [{name: value.shape for name, value in each.items()} for each in (weights, tunable(generator))]
            _require(shapes[0] == shapes[1], "its tuned weights do not fit")
            _require(all(value.isfinite().all() for value in weights.values()), "a weight is not finite")
            generator = with_weights(generator, weights)
        return Inversion(photo, Frame(*fit.crop), generator, self._latent(fit.latent), fit.stage, fit.mismatch)

    def _edit(self, edit: EditRecord) -> Edit:
        layers = tuple(
            Layer(
                self._mask(layer.mask),
                self._latent(layer.anchor),
                self._latent(layer.before),
                self._latent(layer.after),
                pulled=self._pull(layer.pulled),
                turned=self._turns(layer.turned),
            )
            for layer in edit.layers
        )
        seeds = Seeds(*edit.seeds)
        _require(seeds.label in (range(self._model.classes) or [None]), "it names a class that the model lacks")
        fit = None if edit.fit is None else self._fits[edit.fit]
        latent, seeded = self._latent(edit.latent), self._latent(edit.seeded)
        return Edit(latent, seeded, seeds, self._turns(edit.turned), self._pull(edit.pulled), layers, fit, edit.action)

    def _turns(self, turns: list[Turn]) -> Turns:
        turned = {(kind, name): value for kind, name, value in turns}
        if turned:
            known = {
                (each.kind, each.name) for each in slider_bank(self._model.generator, self._record.sliders).sliders
            }
            _require(turned.keys() <= known, "it names a slider that the model lacks")
        return turned

    def _pull(self, name: str | None) -> Pull:
        return 0.0 if name is None else self._array(name, (drag_space(self._model.generator).dimensions,))

    def _read_latent(self, name: str) -> Tensor:
        generator = self._model.generator
        return generator.mean_latent().new_tensor(self._array(name, (1, generator.latent_dim)))

    def _array(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        values = np.load(io.BytesIO(self._read(name)))
        _require(values.shape == shape and values.dtype.kind == "f", "an array has the wrong shape")
        _require(bool((np.abs(values) < 1e30).all()), "an array is not finite")
        return values

    def _read_mask(self, name: str) -> Mask:
        area = self._area(name, self._model.size)
        _require(bool(area.any()), "a mask is empty")
        return Mask(area)

    def _area(self, name: str, size: tuple[int, int]) -> np.ndarray:
        image = Image.open(io.BytesIO(self._read(name)), formats=["PNG"])
        _require(image.size == size and image.mode == "1", "a mask has the wrong size")
        return np.asarray(image) > 0

    def _read_photo(self, name: str, original: str | None) -> Photo:
        return replace(decode_photo(self._read(name), "its photo"), digest=original)


def unpack(model: Model, read: Callable[[str], bytes], name: str) -> Session:
    """`read` gives the record and its files. `name` is for messages."""
    with _readable(name):
        stamp = Stamp.model_validate_json(text := read(RECORD_NAME))
        _require(stamp.format == FORMAT, "it is of another format")
    if stamp.version != VERSION:
        raise PosableError(f"{name} has format version {stamp.version}, and this posable reads {VERSION}. Upgrade it.")
    with _readable(name):
        record = SessionRecord.model_validate_json(text)
    if record.model != identity_of(model.generator):
        raise PosableError(f"{name} was made with another model. Open that model first, or give --model.")
    with _readable(name):
        return _Unpacker(model, record, read).session()


def read_session(source: Path | IO[bytes], model: Model, name: str | None = None) -> Session:
    name = name or str(source)
    with _readable(name):
        archive = zipfile.ZipFile(source)
    with archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise PosableError(f"{name} unpacks to more than {MAX_BYTES >> 30} GB, which is the limit for a session.")
        return unpack(model, archive.read, name)


def write_session(session: Session, model: Model) -> bytes:
    """A file may be passed on, so it holds no photo but the one now open."""
    steps, position = session.history.steps, session.history.position
    first = last = position
    while first > max(position - _SHARED_STEPS, 0) and steps[first - 1].fit is steps[position].fit:
        first -= 1
    while last + 1 < min(position + _SHARED_STEPS, len(steps)) and steps[last + 1].fit is steps[position].fit:
        last += 1
    files: dict[str, bytes] = {}
    photo = (fit := steps[position].fit) and fit.photo
    keyframes = tuple(edit for edit in session.keyframes if edit.fit is None or edit.fit.photo is photo)
    shared = replace(session, history=History(steps[first : last + 1], position - first), keyframes=keyframes)
    files[RECORD_NAME] = Packer(model, files.__setitem__).pack(shared)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            method = zipfile.ZIP_STORED if name.endswith(".png") else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return packed.getvalue()


def _listed(turns: Turns) -> list[Any]:
    return [(*key, value) for key, value in turns.items()]


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise PosableError(f"Cannot read {name}: {error.strerror}.") from error
    except ValidationError as error:
        raise PosableError(f"{name} is damaged, or is not a session: {first_problem(error)}.") from error
    except Exception as error:  # zips, arrays and pictures raise almost any type on damaged data
        raise PosableError(f"{name} is damaged, or is not a session: {str(error).rstrip('.')}.") from error

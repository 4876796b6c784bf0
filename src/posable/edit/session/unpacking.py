"""Rebuilding a session from its record and files. Nothing in them is trusted to fit the model."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from posable.core.errors import PosableError, first_problem
from posable.core.model import Model
from posable.edit.keyframes import Keyframe
from posable.edit.masks import Mask, PaintedMask
from posable.edit.session import migrations, schema
from posable.edit.session.history import History
from posable.edit.session.marks import MarkHistory, Marks
from posable.edit.session.model_reference import ModelReference
from posable.edit.session.model_store import ModelStore
from posable.edit.session.packing import blob_name
from posable.edit.session.session import Session
from posable.edit.state import Edit, Layer, Seeds, SliderValues
from posable.edit.viewport import Viewport
from posable.photo.inversion import Inversion
from posable.photo.source import MAX_SIDE, Photo
from posable.photo.tuning import stored_tuning
from posable.pose.field import NO_FIELD
from posable.pose.flows import grid_shape
from posable.pose.sliders import Slider, added_slider, slider_bank
from posable.subject.crop import Crop, checked_crop
from posable.subject.fields import Field
from posable.subject.frame import Frame

Read = Callable[[str], bytes]  # gives the content of a session's file by its name

_BLOB = TypeAdapter(schema.Blob)
_MAX_SUBJECT_SIDE = 2048


class StoredSession:
    """A saved session of any version, whose `model` can be looked for before the rest is read."""

    def __init__(self, read: Read, name: str) -> None:
        """Read the record through `read`. Messages call the session `name`."""
        self._read = read
        self._name = name
        with explaining_damage(name):
            stamp = schema.Stamp.model_validate_json(text := read(schema.RECORD_NAME))
            _require(stamp.format == schema.FORMAT, "it is of another format")
        if stamp.version > schema.VERSION:
            raise PosableError(
                f"{name} has format version {stamp.version}, and this posable reads {schema.VERSION}. Upgrade posable."
            )
        with explaining_damage(name):
            self._record: dict[str, Any] = json.loads(text)
            self.model: ModelReference = migrations.model_reference(self._record)

    def find_model(self, store: ModelStore, prefer: str | None = None, near: Iterable[Path] = ()) -> str:
        """Return the key of its model in a store, as `ModelStore.find` does, or raise an error that names the model."""
        key = store.find(self.model, prefer, near)
        if key is None:
            raise PosableError(
                f"{self._name} was made with another model: {self.model}. It is not in the Library, so open that first."
            )
        return key

    def unpack(self, model: Model) -> Session:
        """Return the session, on a model that `find_model` found."""
        with explaining_damage(self._name):
            record, added = migrations.migrate(self._record, self._read_checked, model)

            def read(name: str) -> bytes:
                return added.get(name) or self._read_checked(name)

            return _Unpacker(model, schema.SessionRecord.model_validate(record), read).session()

    def _read_checked(self, name: str) -> bytes:
        content = self._read(_BLOB.validate_python(name))
        _require(blob_name(content, name.rpartition(".")[2]) == name, "one of its files has changed")
        return content


class _Unpacker:
    def __init__(self, model: Model, record: schema.SessionRecord, read: Read) -> None:
        self._model = model
        self._record = record
        self._read = read
        # Steps share most of their parts, and must share them in memory too.
        self._latent = cache(self._read_latent)
        self._field = cache(self._read_field)
        self._mask = cache(self._read_mask)
        self._mask_file = cache(self._read_mask_file)
        self._subject_file = cache(self._read_subject)
        self._photo = cache(lambda name, original: Photo(read(name), original))
        self._others: dict[str, Edit] = {}
        self._inversions = [self._inversion(each) for each in record.inversions]
        self._added_sliders = tuple(map(self._slider, record.added_sliders))
        self._controls = tuple(
            Slider(each.name, "geometry", 1.0, each.name, self._latent(each.direction)[0], each.ends)
            for each in record.controls
        )

    def session(self) -> Session:
        record = self._record
        history = History([*map(self._edit, record.steps)], record.position)
        history.marks = dict(self._marks(each, history.steps[each.step]) for each in record.marks)
        keyframes = tuple(
            Keyframe(self._edit(each.edit), each.time, each.easing, each.hold, each.only) for each in record.keyframes
        )
        times = [key.time for key in keyframes if key.time is not None]
        _require(times == sorted(times) and len(times) in (0, len(keyframes)), "its keyframes are out of order")
        _require(len({key.edit.inversion for key in keyframes}) <= 1, "its keyframes are of several photos")
        if shown := history.current.inversion:
            _require(shown.photo.raster.size == shown.photo.size, "its photo is not upright")
        names = {slider.name for slider in self._added_sliders}
        _require(len(names) == len(self._added_sliders), "it holds a slider twice")
        masks = dict(map(self._painted, record.masks))
        return Session(
            self._model,
            history,
            record.sliders,
            record.seed,
            record.seeds_drawn,
            keyframes,
            record.titles,
            masks,
            frozenset(record.inputs),
            added_sliders=self._added_sliders,
            stored_controls=self._controls,
        )

    def _slider(self, record: schema.SliderRecord) -> Slider:
        direction, field = self._latent(record.direction)[0], self._field(record.pose_field)
        return added_slider(record.origin, record.title, record.kind, direction, record.ends, field)

    def _inversion(self, record: schema.InversionRecord) -> Inversion:
        photo = self._photo(record.photo, record.original)
        generator = self._model.generator
        tuned = stored_tuning(generator, self._read(record.weights)) if record.weights else None
        latent = self._latent(record.latent)
        crop, *found = (self._crop(*each, photo) for each in [(record.crop, record.angle), *record.found])
        subject, head = map(self._subject, (record.subject, record.head))
        return Inversion(photo, crop, generator, latent, record.stage, record.mismatch, tuned, subject, head, (*found,))

    def _crop(self, box: schema.Box, angle: float, photo: Photo) -> Crop:
        checked = checked_crop(box, angle, photo.size, self._model.size)
        _require(np.allclose(checked.frame, box, atol=0.5), "a crop has the wrong shape")
        return Crop(Frame(*box), angle)

    def _subject(self, record: schema.SubjectRecord | None) -> Field | None:
        return self._subject_file(record.weights, Frame(*record.box)) if record else None

    def _read_subject(self, name: str, box: Frame) -> Field:
        image = Image.open(io.BytesIO(self._read(name)), formats=["PNG"])
        _require(image.mode == "L" and max(image.size) <= _MAX_SUBJECT_SIDE, "a subject's mask has the wrong size")
        _require(box.extent.min() > 0.01 and np.abs(box).max() < MAX_SIDE, "a subject's mask has the wrong size")
        _require(bool((box.corner < 1).all() and min(box[2:]) > 0), "a subject lies outside its crop")
        _require(bool((np.asarray(image) > 127).any()), "a subject's mask is empty")
        return Field(np.asarray(image), box)

    def _painted(self, record: schema.MaskRecord) -> tuple[Inversion | None, PaintedMask]:
        inversion = None if record.inversion is None else self._inversions[record.inversion]
        viewport = Viewport.of(inversion, self._model.size)
        return inversion, PaintedMask.of(self._area(record.area, viewport.size), viewport)

    def _marks(self, record: schema.MarkHistoryRecord, step: Edit) -> tuple[Edit, MarkHistory]:
        size = Viewport.of(step.inversion, self._model.size).size
        states = tuple(
            Marks(each.pins, each.arrows, self._mask_file(each.mask, size) if each.mask else None)
            for each in record.states
        )
        _require(record.position < len(states), "a step's marks are missing")
        return step, MarkHistory(states, record.position)

    def _edit(self, record: schema.EditRecord) -> Edit:
        seeds = Seeds(*record.seeds)
        _require(seeds.label in (range(self._model.classes) or [None]), "it names a class that the model lacks")
        inversion = None if record.inversion is None else self._inversions[record.inversion]
        others = tuple(self._others.setdefault(each.model_dump_json(), self._edit(each)) for each in record.others)
        is_one_photo = all(inversion and each.photo is inversion.photo and not each.others for each in others)
        _require(is_one_photo, "a step's subjects are of several photos")
        return Edit(
            latent=self._latent(record.latent),
            seeded=self._latent(record.seeded),
            origin=self._latent(record.origin) if record.origin else None,
            seeds=seeds,
            slider_values=self._slider_values(record.slider_values),
            drag_offset=self._latent(record.drag_offset) if record.drag_offset else None,
            layers=tuple(map(self._layer, record.layers)),
            inversion=inversion,
            action=record.action,
            subject=self._subject(record.subject) if inversion else None,
            pose_field=self._field(record.pose_field),
            others=others,
        )

    def _layer(self, record: schema.LayerRecord) -> Layer:
        return Layer(
            mask=self._mask(record.mask),
            anchor=self._latent(record.anchor),
            before=self._latent(record.before),
            after=self._latent(record.after),
            drag_offset=self._latent(record.drag_offset) if record.drag_offset else None,
            slider_values=self._slider_values(record.slider_values),
            anchor_field=self._field(record.anchor_field),
            field_before=self._field(record.field_before),
            field_after=self._field(record.field_after),
        )

    def _slider_values(self, listed: list[schema.SliderValue]) -> SliderValues:
        """Return the values of the sliders that the model still has. What any other did stays in the latent."""
        sliders = slider_bank(self._model.generator, self._record.sliders).sliders if listed else ()
        known = {(slider.kind, slider.name) for slider in (*sliders, *self._added_sliders, *self._controls)}
        return {(kind, name): value for kind, name, value in listed if (kind, name) in known}

    def _read_latent(self, name: str) -> Tensor:
        generator = self._model.generator
        values = np.load(io.BytesIO(self._read(name)))
        _require(values.shape == (1, generator.latent_dim) and values.dtype.kind == "f", "a latent has the wrong shape")
        _require(bool((np.abs(values) < 1e30).all()), "a latent is not finite")
        return generator.mean_latent().new_tensor(values)

    def _read_field(self, name: str | None) -> Tensor:
        if name is None:
            return NO_FIELD
        values = np.load(io.BytesIO(self._read(name)))
        shape = 2, *grid_shape(self._model.generator.shape)
        _require(values.shape == shape and values.dtype.kind == "f", "a pose field has the wrong shape")
        _require(bool((np.abs(values) < 1e3).all()), "a pose field is not finite")
        return torch.tensor(values, dtype=torch.float32)

    def _read_mask(self, name: str) -> Mask:
        area = self._area(name, self._model.size)
        _require(bool(area.any()), "a mask is empty")
        return Mask(area)

    def _read_mask_file(self, name: str, size: tuple[int, int]) -> bytes:
        _require(bool(self._area(name, size).any()), "a mask is empty")
        return self._read(name)

    def _area(self, name: str, size: tuple[int, int]) -> np.ndarray:
        image = Image.open(io.BytesIO(self._read(name)), formats=["PNG"])
        _require(image.size == size and image.mode == "1", "a mask has the wrong size")
        return np.asarray(image) > 0


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


@contextmanager
def explaining_damage(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a session into a PosableError that names it."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise PosableError(f"Cannot read {name}: {error.strerror}.") from error
    except ValidationError as error:
        raise PosableError(f"{name} is damaged, or is not a session: {first_problem(error)}.") from error
    except Exception as error:  # zips, arrays and pictures raise almost any type on damaged data
        raise PosableError(f"{name} is damaged, or is not a session: {str(error).rstrip('.')}.") from error

"""Turning a session into its record and the files that the record names. See docs/formats.md."""

import hashlib
import io
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from PIL import Image
from torch import Tensor

from posable.core.identity import identity_of
from posable.core.offloading import Offloadable
from posable.core.pictures import encoded
from posable.edit.keyframes import Keyframe
from posable.edit.masks import Mask
from posable.edit.session import schema
from posable.edit.session.marks import MarkHistory
from posable.edit.session.model_reference import ModelReference
from posable.edit.session.model_store import name_of
from posable.edit.session.session import Session
from posable.edit.state import Edit, Layer, SliderValues
from posable.photo.inversion import Inversion
from posable.pose.sliders import Slider, origin_of
from posable.subject.fields import Field

Part = TypeVar("Part")


class Packer:
    """Packs successive states of a session. It hands each file to `keep` once, so a small change costs little."""

    def __init__(self, keep: Callable[[str, bytes], None]) -> None:
        self._keep = keep
        self._known: dict[int, tuple[object, str]] = {}  # holding an object keeps its id from being reused
        self._used: dict[int, tuple[object, str]] = {}

    @property
    def names(self) -> set[str]:
        """The names of the files that the last record needs."""
        return {name for _, name in self._known.values()}

    def pack(self, session: Session) -> bytes:
        """Return the session's record, after handing over every file that it names."""
        self._used = {}
        picture, seeds = identity_of(session.model.generator)
        indices: dict[Inversion | None, int | None] = {each: index for index, each in enumerate(session.inversions)}
        indices[None] = None
        record = schema.SessionRecord(
            format=schema.FORMAT,
            version=schema.VERSION,
            model=ModelReference(name=name_of(session.model), picture=picture, seeds=seeds),
            sliders=session.slider_source,
            seed=session.seed,
            seeds_drawn=session.seeds_drawn,
            titles=session.titles,
            inputs=sorted(session.inputs),
            inversions=[self._inversion(inversion) for inversion in session.inversions],
            masks=[
                schema.MaskRecord(inversion=indices[key], area=self._name(painted, "png", lambda each: each.png))
                for key, painted in session.masks.items()
                if key in indices
            ],
            steps=[self._edit(edit, indices) for edit in session.history.steps],
            position=session.history.position,
            keyframes=[self._keyframe(key, self._edit(key.edit, indices)) for key in session.keyframes],
            marks=[
                self._marks(session.history.marks[step], index)
                for index, step in enumerate(session.history.steps)
                if step in session.history.marks
            ],
            added_sliders=[*map(self._slider, session.added_sliders)],
            controls=[*map(self._control, _moved_controls(session))],
        )
        self._known = self._used
        return record.model_dump_json().encode()

    def _inversion(self, inversion: Inversion) -> schema.InversionRecord:
        return schema.InversionRecord(
            photo=self._name(inversion.photo.storage, "png", Offloadable.encoded),
            original=inversion.photo.digest,
            crop=inversion.crop.frame,
            angle=inversion.crop.angle,
            head=self._subject(inversion.head),
            found=[*inversion.found],
            latent=self._latent(inversion.latent),
            weights=self._name(inversion.tuned, "safetensors", Offloadable.encoded) if inversion.tuned else None,
            stage=inversion.stage,
            mismatch=inversion.mismatch,
            subject=self._subject(inversion.subject),
        )

    def _subject(self, subject: Field | None) -> schema.SubjectRecord | None:
        if subject is None:
            return None
        weights = self._name(subject, "png", lambda each: encoded(Image.fromarray(each.values), "PNG"))
        return schema.SubjectRecord(weights=weights, box=subject.box)

    def _edit(self, edit: Edit, indices: dict[Inversion | None, int | None]) -> schema.EditRecord:
        return schema.EditRecord(
            action=edit.action,
            latent=self._latent(edit.latent),
            seeded=self._latent(edit.seeded),
            origin=None if edit.origin is None else self._latent(edit.origin),
            seeds=edit.seeds,
            slider_values=_listed(edit.slider_values),
            drag_offset=None if edit.drag_offset is None else self._latent(edit.drag_offset),
            layers=[self._layer(layer) for layer in edit.layers],
            inversion=indices[edit.inversion],
            subject=self._subject(edit.subject),
            pose_field=self._field(edit.pose_field),
            others=[self._edit(other, indices) for other in edit.others],
        )

    def _keyframe(self, key: Keyframe, edit: schema.EditRecord) -> schema.KeyframeRecord:
        return schema.KeyframeRecord(edit=edit, time=key.time, easing=key.easing, hold=key.hold, only=key.only)

    def _marks(self, marks: MarkHistory, step: int) -> schema.MarkHistoryRecord:
        states = [
            schema.MarksRecord(pins=pins, arrows=arrows, mask=self._name(mask, "png", bytes) if mask else None)
            for pins, arrows, mask in marks.states
        ]
        return schema.MarkHistoryRecord(step=step, states=states, position=marks.position)

    def _slider(self, slider: Slider) -> schema.SliderRecord:
        return schema.SliderRecord(
            title=slider.title,
            kind=slider.kind,
            direction=self._direction(slider),
            origin=origin_of(slider),
            ends=slider.ends,
            pose_field=self._field(slider.pose_field),
        )

    def _control(self, control: Slider) -> schema.ControlRecord:
        assert control.ends is not None
        return schema.ControlRecord(name=control.name, direction=self._direction(control), ends=control.ends)

    def _direction(self, slider: Slider) -> str:
        return self._name(slider, "npy", lambda each: array_file(each.direction[None].cpu().numpy()))

    def _layer(self, layer: Layer) -> schema.LayerRecord:
        return schema.LayerRecord(
            mask=self._name(layer.mask, "png", _mask_file),
            anchor=self._latent(layer.anchor),
            before=self._latent(layer.before),
            after=self._latent(layer.after),
            drag_offset=None if layer.drag_offset is None else self._latent(layer.drag_offset),
            slider_values=_listed(layer.slider_values),
            anchor_field=self._field(layer.anchor_field),
            field_before=self._field(layer.field_before),
            field_after=self._field(layer.field_after),
        )

    def _field(self, pose_field: Tensor) -> str | None:
        return self._latent(pose_field) if pose_field.any() else None

    def _latent(self, latent: Tensor) -> str:
        return self._name(latent, "npy", lambda each: array_file(each.cpu().numpy()))

    def _name(self, part: Part, suffix: str, encode: Callable[[Part], bytes]) -> str:
        """Return the name of the file for an immutable part, which is encoded only the first time."""
        if id(part) not in self._known:
            content = encode(part)
            name = blob_name(content, suffix)
            self._keep(name, content)
            self._known[id(part)] = part, name
        return self._used.setdefault(id(part), self._known[id(part)])[1]


def blob_name(content: bytes, suffix: str) -> str:
    """Return the name that a file of a session has."""
    return f"{hashlib.sha256(content).hexdigest()}.{suffix}"


def array_file(values: np.ndarray) -> bytes:
    """Return an array as the content of a .npy file."""
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def _moved_controls(session: Session) -> list[Slider]:
    edits = *session.history.steps, *(key.edit for key in session.keyframes)
    parts: list[Edit | Layer] = [*edits, *(layer for edit in edits for layer in edit.layers)]
    moved = {name for part in parts for _, name in part.slider_values}
    return [control for control in session.controls if control.name in moved] if moved else []


def _mask_file(mask: Mask) -> bytes:
    return encoded(Image.fromarray(mask.painted), "PNG")


def _listed(values: SliderValues) -> list[schema.SliderValue]:
    return [(kind, name, value) for (kind, name), value in values.items()]

"""The sliders that a user made, and the titles that they gave to any, as the work folder keeps them."""

from contextlib import suppress
from math import prod
from pathlib import Path

import torch
from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from posable.core.card import Title
from posable.core.errors import PosableError
from posable.core.files import make_private_folder, replacing
from posable.core.generator import Generator, Kind
from posable.core.identity import convolution_digest, identity_of
from posable.pose.field import NO_FIELD
from posable.pose.flows import grid_shape
from posable.pose.sliders import Origin, Slider, added_slider, origin_of, replaces

_TITLES = TypeAdapter(dict[str, Title])


class _Record(BaseModel):
    title: Title
    kind: Kind
    direction: list[FiniteFloat]
    origin: Origin = "examples"
    ends: tuple[FiniteFloat, FiniteFloat] | None = None
    pose_field: list[FiniteFloat] = []  # flattened


class KeptSliders:
    """Holds one model's sliders, each in a file of its own, so that two programs never undo each other's work."""

    def __init__(self, work: Path, generator: Generator) -> None:
        self._generator = generator
        self._folder = work / "titles" / identity_of(generator).picture

    def read(self) -> tuple[Slider, ...]:
        """Return the kept sliders in the order of their titles. A damaged file is passed over."""
        sliders = []
        for file in self._folder.glob("*.json"):
            with suppress(OSError, ValidationError):
                record = _Record.model_validate_json(file.read_bytes())
                shape = 2, *grid_shape(self._generator.shape)
                if len(record.direction) == self._generator.latent_dim and len(record.pose_field) in (0, prod(shape)):
                    field = torch.tensor(record.pose_field).view(shape) if record.pose_field else NO_FIELD
                    direction = self._generator.mean_latent().new_tensor(record.direction)
                    sliders.append(
                        added_slider(record.origin, record.title, record.kind, direction, record.ends, field)
                    )
        return tuple(sorted(sliders, key=lambda slider: (slider.title, slider.name)))

    def joined_to(self, own: tuple[Slider, ...]) -> tuple[Slider, ...]:
        """Return a session's own sliders, followed by the kept ones that it lacks."""
        names = {slider.name for slider in own}
        return (*own, *(slider for slider in self.read() if slider.name not in names))

    def keep(self, slider: Slider) -> None:
        """Store a slider beside the others, even if one has the same title, unless both are a rig's."""
        for earlier in self.read() if origin_of(slider) == "rig" else ():
            if replaces(slider, earlier):
                self.remove(earlier)
        record = _Record(
            title=slider.title,
            kind=slider.kind,
            direction=slider.direction.tolist(),
            origin=origin_of(slider),
            ends=slider.ends,
            pose_field=slider.pose_field.flatten().tolist() if slider.pose_field.any() else [],
        )
        try:
            for folder in (self._folder.parents[1], self._folder.parent, self._folder):
                make_private_folder(folder)
        except OSError as error:
            raise PosableError(f"Cannot keep the slider in {self._folder}: {error.strerror}.") from error
        with replacing(self._file(slider), private=True) as file:
            file.write(record.model_dump_json().encode())

    def titles(self) -> dict[str, str]:
        """Return the titles that the user gave in the page, by the sliders' names. An empty one was taken back."""
        file = self._folder.with_suffix(".json")
        with suppress(OSError, ValidationError):
            if not file.exists():  # release 0.4 named the file by another hash
                file = file.with_stem(convolution_digest(self._generator))
            return _TITLES.validate_json(file.read_bytes())
        return {}

    def rename(self, changes: dict[str, str]) -> None:
        """Store new titles for some sliders, by their names."""
        titles = self.titles() | changes
        with replacing(self._folder.with_suffix(".json"), private=True) as file:
            file.write(_TITLES.dump_json(titles))

    def forget_title(self, slider: Slider) -> None:
        """Take back any title that the user gave, in the page, to an earlier slider from the same examples."""
        if self.titles().get(slider.name):
            self.rename({slider.name: ""})

    def remove(self, slider: Slider) -> None:
        """Delete a slider's file, if it has one."""
        try:
            self._file(slider).unlink(missing_ok=True)
        except OSError as error:
            raise PosableError(f"Cannot remove the slider from {self._folder}: {error.strerror}.") from error

    def _file(self, slider: Slider) -> Path:
        return self._folder / f"{slider.name.replace(' ', '-')}.json"

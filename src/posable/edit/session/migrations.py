"""Bringing the record of a session that an earlier release saved up to the present version.

To change the format, raise `schema.VERSION`, add a function from the version before to `_MIGRATIONS`, and put a sample
of that version in tests/stored.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from posable.core.generator import KINDS
from posable.core.model import Model
from posable.edit.session import schema
from posable.edit.session.model_reference import ModelReference
from posable.edit.session.packing import array_file, blob_name
from posable.pose.sliders import check_source, slider_bank

Record = dict[str, Any]
Files = dict[str, bytes]


def model_reference(record: Record) -> ModelReference:
    """Return the model that a record of any version names."""
    if record["version"] == 1:
        return ModelReference(convolutions=record["model"])
    return ModelReference.model_validate(record["model"])


def migrate(record: Record, read: Callable[[str], bytes], model: Model) -> tuple[Record, Files]:
    """Return the record in the present version, and the files that it names beyond those that `read` has."""
    added: Files = {}
    while record["version"] < schema.VERSION:
        record = _MIGRATIONS[record["version"]](record, lambda name: added.get(name) or read(name), model, added)
    return record, added


def _from_version_1(record: Record, read: Callable[[str], bytes], model: Model, added: Files) -> Record:
    """Version 1 stored drags in the solver's coordinates, as `pulled`, and only the mask that was showing.

    Those coordinates are not read. What drags added is the change of geometry that the sliders do not account for.
    """
    generator = model.generator
    is_geometry = generator.columns_of("geometry").cpu().numpy()

    def latent(name: str) -> np.ndarray:
        return np.load(io.BytesIO(read(name)))

    def slider_moves(values: list[Any], start: np.ndarray | None) -> np.ndarray | int:
        """Return what sliders added to a latent. Without a `start`, the values are offsets, as in a layer."""
        if not values:
            return 0
        bank = slider_bank(generator, check_source(record["sliders"]))
        before = {} if start is None else bank.values_of(generator.mean_latent().new_tensor(start))
        known = {slider.name for slider in bank.sliders}
        return sum(
            (value - before.get((kind, name), 0)) * bank.direction(name).cpu().numpy()
            for kind, name, value in values
            if name in known
        )

    def with_drag_offset(part: Record, offset: np.ndarray) -> Record:
        name = _add_latent(offset * is_geometry, added)
        return part | {"drag_offset": part["pulled"] and name, "slider_values": part["turned"]}

    def edit(old: Record) -> Record:
        seeded = latent(old["seeded"])
        offset = latent(old["latent"]) - seeded - slider_moves(old["turned"], seeded)
        layers = [
            with_drag_offset(layer, offset + latent(layer["after"]) - slider_moves(layer["turned"], None))
            for layer in old["layers"]
        ]
        return with_drag_offset(old, offset) | {"layers": layers, "inversion": old["fit"]}

    shown = record["steps"][record["position"]]
    return record | {
        "version": 2,
        "model": model_reference(record).model_dump(),
        "inputs": [fit["original"] for fit in record["fits"] if fit["original"]],
        "inversions": record["fits"],
        "masks": [{"inversion": shown["fit"], "area": record["mask"]}] if record["mask"] else [],
        "steps": [*map(edit, record["steps"])],
        "keyframes": [*map(edit, record["keyframes"])],
    }


def _from_version_2(record: Record, read: Callable[[str], bytes], model: Model, added: Files) -> Record:
    """Version 2 knew no subjects. Its photos get none, so that each step is drawn as it was."""
    return record | {"version": 3}


def _from_version_3(record: Record, read: Callable[[str], bytes], model: Model, added: Files) -> Record:
    """Version 3 had no `origin`, which is worked out from the history. A layer's sliders included those beneath it."""
    columns = [model.generator.columns_of(kind).cpu().numpy() for kind in KINDS]

    def latent(name: str) -> np.ndarray:
        return np.load(io.BytesIO(read(name)))

    def origin_alone(edit: Record) -> np.ndarray:
        """Without earlier steps, only the session's first seed can tell which half of a mixed picture is its own."""
        pose, look, truncation, label = edit["seeds"]
        if pose == look or record["seed"] not in (pose, look):
            return latent(edit["seeded"])
        first = model.map(model.z_for([record["seed"]]), truncation, label).cpu().numpy()
        return np.where(columns[1 if pose == record["seed"] else 0], first, latent(edit["seeded"]))

    def origin_after(before: Record, edit: Record) -> np.ndarray:
        old, new, origin = latent(before["seeded"]), latent(edit["seeded"]), origins[before["seeded"]]
        if before["seeds"][:2] == edit["seeds"][:2] and before["seeds"] != edit["seeds"]:  # the variety or the class
            return np.where(origin == old, new, origin)
        is_new_subject = edit["action"] == "New picture" or all((old != new)[0, each].any() for each in columns)
        return new if is_new_subject and (old != new).any() else origin

    origins: dict[str, np.ndarray] = {}  # by the `seeded` of the edits so far

    def migrated(edit: Record, before: Record | None = None) -> Record:
        seeded = edit["seeded"]
        if edit["inversion"] is not None:
            origins[seeded] = latent(record["inversions"][edit["inversion"]]["latent"])
        elif before and edit["action"] != "Keyframe":
            origins[seeded] = origin_after(before, edit)
        elif seeded not in origins:
            origins[seeded] = origin_alone(edit)
        origin = None if np.array_equal(origins[seeded], latent(seeded)) else _add_latent(origins[seeded], added)
        return edit | {"origin": origin, "layers": _with_own_slider_values(edit["layers"])}

    steps = [*map(migrated, record["steps"], [None, *record["steps"]])]
    return record | {"version": 4, "steps": steps, "keyframes": [*map(migrated, record["keyframes"])]}


def _from_version_4(record: Record, read: Callable[[str], bytes], model: Model, added: Files) -> Record:
    """Version 4 made sliders only from examples, and its keyframes were bare edits, which made an even loop."""
    sliders = [slider | {"origin": "examples"} for slider in record.get("added_sliders", [])]
    keys: list[Record] = [
        {"edit": edit, "time": None, "easing": "smooth", "hold": 0, "only": []} for edit in record["keyframes"]
    ]
    return record | {"version": 5, "added_sliders": sliders, "keyframes": keys}


def _with_own_slider_values(layers: list[Record]) -> list[Record]:
    """Take from each layer's sliders those of the earlier layer whose picture it starts from."""
    totals: dict[str, dict[str, float]] = {}  # by the layers' `after`
    result = []
    for layer in layers:
        beneath = totals.get(layer["before"], {})
        own = [(kind, name, value - beneath.get(name, 0)) for kind, name, value in layer["slider_values"]]
        result.append(layer | {"slider_values": own})
        totals[layer["after"]] = {name: value for _, name, value in layer["slider_values"]}
    return result


def _add_latent(values: np.ndarray, added: Files) -> str:
    """Add a latent's file, and return its name."""
    content = array_file(values.astype(np.float32))
    added[name := blob_name(content, "npy")] = content
    return name


_MIGRATIONS = {1: _from_version_1, 2: _from_version_2, 3: _from_version_3, 4: _from_version_4}

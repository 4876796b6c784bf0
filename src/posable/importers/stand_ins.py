"""The closed table of globals that a generator's pickle may name, and the inert data that stands in for each."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from posable.importers.limits import ReadBudget, UnreadableError, damage
from posable.importers.stored import ElementType, Storage, StoredTensor, is_count

STORAGE_TYPES = {
    f"torch.{name}Storage": ElementType(np.dtype(code), is_bfloat16=name == "BFloat16")
    for name, code in {
        "Float": "<f4",
        "Half": "<f2",
        "Double": "<f8",
        "BFloat16": "<u2",
        "Long": "<i8",
        "Int": "<i4",
        "Byte": "u1",
        "Bool": "?",
    }.items()
}
NESTED_STREAM = "torch.storage._load_from_bytes"
TENSORFLOW_NETWORK = "dnnlib.tflib.network.Network"
NVIDIA_MODULE = "torch_utils.persistence._reconstruct_persistent_obj"
_ARRAY = "numpy.core.multiarray._reconstruct"
_MAPPINGS = {"collections.OrderedDict", "dnnlib.util.EasyDict", "pytorch_lightning.utilities.parsing.AttributeDict"}
_RECORDS = {
    _ARRAY,
    NVIDIA_MODULE,
    TENSORFLOW_NETWORK,
    "argparse.Namespace",
    "builtins.set",
    "numpy.dtype",
    "numpy.ndarray",
    "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint",
    "torch.Size",
    "torch.device",
}
# Nothing is ever run, whatever it names. A file that names these is refused anyway, to warn whoever holds it.
_ATTACKS = re.compile(
    r"(os|posix|nt|pty|subprocess|sys|runpy|shutil|socket|importlib|webbrowser)\..*"
    r"|builtins\.(eval|exec|compile|open|__import__)"
)


@dataclass(frozen=True)
class Global:
    name: str
    is_known: bool = True  # whether it is in the table


@dataclass(eq=False, repr=False)
class Record:
    """A record describes a call that was not made: the callable's name, its arguments, and any state set later."""

    name: str
    arguments: tuple[Any, ...]
    state: Any = None


@dataclass(eq=False, repr=False)
class Unknown:
    """An unknown stands for whatever a global outside the table would have made. It keeps only that global's name."""

    name: str


def look_up(module: str, name: str) -> Global:
    """Check a global that a pickle names against the closed table. Nothing is imported."""
    if len(module) + len(name) > 200:
        raise damage("it names an impossible global")
    # Python 2 and NumPy 2 have other names for the same things.
    module = re.sub(r"^numpy\._core", "numpy.core", "builtins" if module == "__builtin__" else module)
    full_name = f"{module}.{name}"
    if _ATTACKS.fullmatch(full_name):
        raise unknown_global(full_name)
    tables = (STORAGE_TYPES, _MAPPINGS, _RECORDS, _BUILDERS, [NESTED_STREAM])
    return Global(full_name, is_known=any(full_name in table for table in tables))


def unknown_global(name: str) -> UnreadableError:
    return UnreadableError(
        f"names the unknown global {name}, which could run code. Nothing was run.\n"
        "If you trust the file, open it in its own project and save the generator's state_dict()."
    )


def refuse_unknown_globals(generator: object, budget: ReadBudget) -> None:
    """Refuse a generator that holds anything outside the table, at any depth, as that may change its pictures."""
    waiting = [generator]
    seen = set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        budget.take_instruction()
        match value:
            case Unknown(name) | Global(name, is_known=False):
                raise unknown_global(name)
            case Record(_, arguments, state):
                waiting += [arguments, state]
            case dict():
                waiting += value.values()
            case list() | tuple():
                waiting += value


def stand_in(name: str, arguments: tuple[Any, ...], budget: ReadBudget) -> object:
    """Build the inert value that takes the place of calling a global."""
    if name in _RECORDS:
        return Record(name, arguments)
    if name in _MAPPINGS:
        pairs = arguments[0] if arguments else ()  # only from Python 2
        budget.take_bytes(8 * len(pairs))
        return {key: value for key, value in pairs if isinstance(key, str)}
    return _BUILDERS[name](budget, *arguments)


def as_tensor(value: object, budget: ReadBudget) -> StoredTensor | None:
    """Return a pickled torch tensor or NumPy array as a stored tensor, and None for anything else."""
    match value:
        case StoredTensor():
            return value
        case Record(name, state=(_, shape, dtype, is_fortran, data)) if name == _ARRAY:
            return _array(budget, data, dtype, shape, "F" if is_fortran else "C")
    return None


def _tensor(budget: ReadBudget, storage: Storage, offset: int, shape: Any, strides: Any, *_: object) -> StoredTensor:
    if not (isinstance(storage, Storage) and isinstance(shape, tuple) and isinstance(strides, tuple)):
        raise damage("a tensor is not described as one")
    return StoredTensor(storage, offset, shape, strides, budget)


def _array(budget: ReadBudget, data: bytes, dtype: Record, shape: Any, order: str, axes: Any = None) -> StoredTensor:
    """Describe a NumPy array. `order` is how the data lies, and `axes`, if given, then transposes it."""
    element = _numpy_type(dtype)
    if not isinstance(data, bytes | bytearray) or len(shape) > 8 or not all(map(is_count, shape)):
        raise damage("an array is not described as one")
    strides = tuple(math.prod(shape[:axis] if order == "F" else shape[axis + 1 :]) for axis in range(len(shape)))
    if axes is not None:
        shape, strides = (tuple(numbers[axis] for axis in axes[:9]) for numbers in (shape, strides))
    storage = Storage(ElementType(element), len(data) // element.itemsize, lambda: data)
    return StoredTensor(storage, 0, tuple(shape), strides, budget)


def _scalar(_: ReadBudget, dtype: Record, data: bytes) -> float:
    return np.frombuffer(data, _numpy_type(dtype), 1).item()


def _numpy_type(dtype: object) -> np.dtype:
    match dtype:
        case Record("numpy.dtype", (str(code), *_), (_, "<" | ">" | "|" | "=" as byte_order, *_)):
            if re.fullmatch("[iu][1248]|f[248]|b1", code):
                return np.dtype(byte_order + code)
    raise UnreadableError("holds a NumPy value that is not a plain number, and could run code. Nothing was run.")


def _latin_1(budget: ReadBudget, text: str, encoding: str) -> bytes:
    """Turn text back into bytes. Protocol 2 has no bytes, and writes them as Latin-1 text."""
    if encoding not in ("latin1", "latin-1"):
        raise damage("its bytes have an unknown encoding")
    budget.take_bytes(len(text))
    return text.encode("latin-1")


_BUILDERS: dict[str, Callable[..., object]] = {
    "_codecs.encode": _latin_1,
    "builtins.bytes": lambda _: b"",
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _array,
    "torch._utils._rebuild_parameter": lambda _, tensor, *rest: tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
}

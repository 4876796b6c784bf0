"""The containers that checkpoints come in, told apart by their first bytes: zip, stream, pickle and safetensors."""

import functools
import io
import mmap
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, cast

import safetensors.torch

from posable.core.model_file import is_safetensors
from posable.importers.limits import ReadBudget, UnreadableError, UnzippedError, damage
from posable.importers.pickles import PickleReader
from posable.importers.stand_ins import STORAGE_TYPES, Global, unknown_global
from posable.importers.stored import Storage, is_count

_STREAM_MAGIC = 0x1950A86A20F9469CFC6C
_ZIP_PASSWORD_FLAG = 0x1


class Archive:
    """A zip archive whose members are unpacked once, on demand, and within the file's budget."""

    def __init__(self, archive: zipfile.ZipFile, budget: ReadBudget) -> None:
        self.sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        self.read = functools.cache(functools.partial(_unpack, archive, budget))


@contextmanager
def opened(path: Path, budget: ReadBudget) -> Iterator[Any]:
    """Open a file, and yield the object in it as plain data. Its tensors can be read until the context ends.

    A zip archive that PyTorch did not save is yielded as an `Archive`.
    """
    with path.open("rb") as file:
        head = file.read(512)
        check_head(head)
        if is_safetensors(head):
            yield safetensors.torch.load(path.read_bytes())
        elif head.startswith(b"PK"):
            try:
                with zipfile.ZipFile(file) as archive:
                    yield _read_zip(Archive(archive, budget), budget)
            except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
                raise damage("its zip archive is not whole") from error
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                root = _read_stream(cast(BinaryIO, mapped), budget, nested=False)
            yield root


def check_head(head: bytes) -> None:
    """Refuse a file whose first 512 bytes are not those of any container, and say what it is instead."""
    if not (is_safetensors(head) or head.startswith((b"PK", b"\x80"))):
        raise _not_a_checkpoint(head)


def torch_folder(names: Iterable[str]) -> str | None:
    """Return the prefix of the members' names if PyTorch saved a zip archive, and otherwise None."""
    folders = [name.removesuffix("data.pkl") for name in names if name.endswith("/data.pkl")]
    return folders[0] if len(folders) == 1 else None


def find_unzipped(folder: Path) -> Path | None:
    """Find the data.pkl of a PyTorch file that was unzipped to this folder, or to a folder in it."""
    found = (file for pattern in ("data.pkl", "*/data.pkl") for file in folder.glob(pattern))
    return next((file for file in found if file.with_suffix("").is_dir()), None)


def admit_member(entry: zipfile.ZipInfo, budget: ReadBudget) -> None:
    """Count a zip's member against the budget before it is unpacked, or refuse it."""
    if entry.flag_bits & _ZIP_PASSWORD_FLAG:
        raise UnreadableError("is a zip that needs a password. Unpack it first.")
    # Other methods cannot be told when to stop unpacking.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnreadableError("is a zip that is damaged, or packed by an unusual method. Unpack it first.")
    budget.take_bytes(max(entry.file_size, entry.compress_size))


def _not_a_checkpoint(head: bytes) -> UnreadableError:
    if b"<net name=" in head:
        return UnreadableError(
            "is an OpenVINO graph, which holds no weights. For a MobileStyleGAN, give its wheel, or the folder that "
            "holds MappingNetwork and SynthesisNetwork, each as .xml and .bin."
        )
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        if re.search(rb"(?i)<(!doctype html|html|head|body|title|script|meta)\b", head):
            return UnreadableError("is a web page (HTML), not a model. The download failed: fetch it in a browser.")
        return UnreadableError("is an XML file, not a model. Give the file that holds the weights.")
    if head.startswith(b"version https://git-lfs"):
        return UnreadableError("is a Git LFS pointer, not the model. Run `git lfs pull` in its repository.")
    if len(head) < 16:
        return damage("it is empty, or nearly so")
    return UnreadableError("is not a model file: no pickle, PyTorch or safetensors file. If it is packed, unpack it.")


def _unpack(archive: zipfile.ZipFile, budget: ReadBudget, name: str) -> bytes:
    entry = archive.getinfo(name)
    admit_member(entry, budget)
    with archive.open(entry) as packed:
        return packed.read(entry.file_size)


def _read_zip(archive: Archive, budget: ReadBudget) -> Any:
    if (folder := torch_folder(archive.sizes)) is None:
        return archive

    def member(name: str) -> bytes:
        return archive.read(folder + name)

    if f"{folder}byteorder" in archive.sizes and member("byteorder") != b"little":
        raise UnreadableError("was saved on a big-endian machine. Load and save it once with PyTorch here.")
    reader = PickleReader(budget, functools.partial(_storage, member), _nested_reader(budget))
    return reader.read(io.BytesIO(member("data.pkl")))


def _read_stream(file: BinaryIO, budget: ReadBudget, *, nested: bool) -> Any:
    """Read a plain pickle, or torch's older format: a magic number, the object, and then the tensors' data."""
    data: dict[str, bytes] = {}
    storages: dict[str, Storage] = {}

    def find_storage(identity: Any) -> Storage:
        storage = _storage(data.__getitem__, identity)
        return storages.setdefault(identity[2], storage)

    def next_pickle() -> Any:
        return PickleReader(budget, find_storage, _too_deep if nested else _nested_reader(budget)).read(file)

    first = next_pickle()
    if storages:
        raise UnzippedError
    if first != _STREAM_MAGIC:
        return first
    _protocol, _system, root, keys = (next_pickle() for _ in range(4))
    for key in keys:
        storage = storages.pop(key if isinstance(key, str) else "")
        size = storage.count * storage.element.dtype.itemsize
        count = int.from_bytes(file.read(8), "little")
        data[key] = file.read(size)
        if count != storage.count or len(data[key]) != size:
            raise damage("a tensor has less data than it claims")
    return root


def _storage(fetch: Callable[[str], bytes], identity: object) -> Storage:
    match identity:
        case ("storage", Global(name, is_known=False), *_):
            raise unknown_global(name)
        case ("storage", Global(name), str(key), _, int(count)) if is_count(count):
            return Storage(STORAGE_TYPES[name], count, lambda: fetch(f"data/{key}"))
        case ("storage", Global(name), str(key), _, int(count), None) if is_count(count):
            return Storage(STORAGE_TYPES[name], count, lambda: fetch(key))
    raise damage("it refers to something that is not a tensor's data")


def _nested_reader(budget: ReadBudget) -> Callable[[bytes], object]:
    """Return a reader for the storages of a plain pickle, each of which is a whole stream inside a bytes value."""

    def read(packed: bytes) -> object:
        budget.take_bytes(len(packed))
        return _read_stream(io.BytesIO(packed), budget, nested=True)

    return read


def _too_deep(_: bytes) -> NoReturn:
    raise damage("its tensors are nested in one another")

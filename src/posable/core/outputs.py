"""Writing to a path that the user chose, without ever replacing their own files.

Exports do not name their maker, so posable recognises its earlier outputs by a ledger in the work folder. It holds
one hash for each output, of its path and its content, so a file that was changed, copied or moved counts as the user's.
A writer may add marks, such as what the file was made from, each of which is one more hash.
"""

import hashlib
import io
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from posable.core.errors import PosableError
from posable.core.files import digest_of, explaining_failure, make_private_folder, replacing, work_folder

_written_by_this_process: set[bytes] = set()  # for users whose work folder is read-only


def check_output(path: Path, *, overwrite: bool = False, inputs: Collection[str] = ()) -> None:
    """Raise PosableError unless `path` is free, is an unchanged earlier output, or may be overwritten.

    `inputs` are the SHA-256 digests of files that the work was made from. They are spared even if posable wrote them.
    """
    with explaining_failure(path):
        if path.is_dir():
            raise PosableError(f"{path} is a folder. Give the name of a file.")
        if overwrite or not path.exists():
            return
    way_out = "Choose another name, or add --overwrite (in Python, overwrite=True)."
    digest = digest_of(path)
    if digest in inputs:
        raise PosableError(f"{path} is an original that this edit was made from. {way_out}")
    if not is_output(path, digest):
        raise PosableError(f"{path} exists, and posable did not write it as it is now. {way_out}")


def write_output(
    path: Path,
    content: bytes | BinaryIO,
    *,
    overwrite: bool = False,
    inputs: Collection[str] = (),
    marks: Collection[str] = (),
    allowed: int = 0o777,
) -> None:
    """Write a file atomically, if `check_output` allows it or the file holds this very content already.

    `is_output` will know it by each of the `marks`. It gets no permissions but those that are `allowed`.
    """
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    digest = hashlib.file_digest(source, "sha256").hexdigest()  # type: ignore[call-overload]
    source.seek(0)
    is_unchanged = digest not in inputs and digest_of(path) == digest
    check_output(path, overwrite=overwrite or is_unchanged, inputs=inputs)
    for mark in ("", *marks):  # first, so that another writer never takes the file for the user's
        _add_to_ledger(_ledger_entry(path, digest, mark))
    with replacing(path, allowed=allowed) as file:
        shutil.copyfileobj(source, file)


def is_output(path: Path, digest: str, mark: str = "") -> bool:
    """Return whether posable wrote a file with this digest at this path, and with this mark if one is given."""
    return bool(digest) and _is_in_ledger(_ledger_entry(path, digest, mark))


def _ledger_entry(path: Path, digest: str, mark: str) -> bytes:
    place = Path(os.path.realpath(path.parent), path.name)
    return hashlib.sha256(os.fsencode(f"{digest}{place}\0{mark}".removesuffix("\0"))).digest()[:16]


def _ledger_file(entry: bytes) -> Path:
    """Return which of 256 files holds an entry, so that a look-up stays quick after a million outputs."""
    return work_folder() / "outputs" / entry[:1].hex()


def _is_in_ledger(entry: bytes) -> bool:
    with suppress(OSError):
        return entry in _written_by_this_process or entry in _ledger_file(entry).read_bytes()
    return False


def _add_to_ledger(entry: bytes) -> None:
    if _is_in_ledger(entry):
        return
    try:
        make_private_folder(work_folder())
        make_private_folder(_ledger_file(entry).parent)
        _ledger_file(entry).touch(0o600)
        with _ledger_file(entry).open("ab") as file:
            file.write(entry)
    except OSError:
        _written_by_this_process.add(entry)

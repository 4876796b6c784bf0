"""Reads the weight files that the user has to download and name."""

from pathlib import Path

from posable.core.errors import PosableError

_MAX_BYTES = 1 << 30


def read_supplied(path: Path, way_out: str) -> bytes:
    """Return a file's contents. If it is missing or too large, the error ends with the advice in `way_out`."""
    path = path.expanduser()
    try:
        if not path.is_file():
            raise PosableError(f"There is no file at {path}.\n{way_out}")
        if path.stat().st_size > _MAX_BYTES:
            raise PosableError(f"{path} is over 1 GB, so it is not the file that is needed.\n{way_out}")
        return path.read_bytes()
    except OSError as error:
        raise PosableError(f"Cannot read {path}: {error.strerror}.") from error

"""Large values that can rest on disk, so that a long history of photos takes little memory."""

import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Offloadable(Generic[Value]):
    """Holds an immutable value in memory, or in a private temporary file from which it is decoded when needed.

    The file is deleted with this object. Any thread may read the value while another offloads it.
    """

    def __init__(
        self, source: Value | bytes, encode: Callable[[Value], bytes], decode: Callable[[bytes], Value]
    ) -> None:
        """`source` is the value, or its encoded form, which goes straight to disk."""
        self._encode = encode
        self._decode = decode
        self._value = None if isinstance(source, bytes) else source
        self._stored: Path | bytes | None = self._store(source) if isinstance(source, bytes) else None

    @property
    def value(self) -> Value:
        value = self._value
        if value is None:
            value = self._decode(self.encoded())
            self._value = value
        return value

    @property
    def is_in_memory(self) -> bool:
        return self._value is not None

    def encoded(self) -> bytes:
        """Return the encoded form, without decoding a value that is on disk."""
        value = self._value  # read first, because `offload` clears it last
        stored = self._stored
        if stored is None:
            assert value is not None
            return self._encode(value)
        return stored.read_bytes() if isinstance(stored, Path) else stored

    def offload(self) -> None:
        """Free the value's memory."""
        self._stored = self._stored or self._store(self.encoded())
        self._value = None

    def _store(self, content: bytes) -> Path | bytes:
        """Write the content to a temporary file. On a full disk it stays in memory, and is not lost."""
        with suppress(OSError), tempfile.NamedTemporaryFile(prefix="posable-", delete=False) as file:
            weakref.finalize(self, Path(file.name).unlink, missing_ok=True)
            file.write(content)
            file.flush()
            return Path(file.name)
        return content

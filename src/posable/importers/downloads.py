"""Downloads a model file from a web address or from Hugging Face, once."""

import hashlib
import re
import shutil
import string
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from urllib.parse import quote, unquote, urlsplit

from posable.core.errors import PosableError
from posable.core.files import cache_folder, replacing
from posable.core.partial_files import clear_abandoned
from posable.core.terminal import progress_bar
from posable.importers.containers import check_head
from posable.importers.limits import UnreadableError

SCHEMES = ("hf://", "https://", "http://")

_CHUNK = 2**18
_TIMEOUT_SECONDS = 60  # of silence
_HUB_SYNTAX = "hf://[datasets/ or spaces/]owner/repo[@revision]/file"


def download(address: str) -> Path:
    """Return the cached copy of the file at an address, which is fetched if there is none yet."""
    from huggingface_hub import hf_hub_download, parse_hf_uri

    try:
        uri = parse_hf_uri(address)  # also the address of a file's page on the hub
    except ValueError:
        uri = None
    if uri and uri.is_repo and uri.path_in_repo:
        try:
            return Path(hf_hub_download(uri.id, uri.path_in_repo, repo_type=uri.type, revision=uri.revision))
        except Exception as error:  # the hub client's failures share no base class
            raise _failure(address, error) from error
    if address.startswith("hf://"):
        raise PosableError(f"{address} is incomplete or malformed. Write it as {_HUB_SYNTAX}.")
    if re.match(r"https?://[^/?#]*@", address):
        raise PosableError("An address with a user name or a password is not supported. Download the file yourself.")
    try:
        return _from_web(address)
    except UnreadableError as error:
        raise PosableError(f"{_without_query(address)} {error}") from error
    except (OSError, HTTPException, ValueError) as error:
        raise _failure(address, error) from error


@contextmanager
def discarding_on_failure(path: Path) -> Iterator[None]:
    """Delete a file that the block finds fault with, if it was downloaded, so that it is fetched again next time.

    Where a server states no length, only reading the file can show that it was cut off.
    """
    try:
        yield
    except PosableError as error:
        if path.parent.parent != _downloads_folder():
            raise
        with suppress(OSError):
            path.unlink()
        raise PosableError(str(error).replace(str(path), f"The download {path.name}")) from error


def _downloads_folder() -> Path:
    return cache_folder() / "downloads"


def _from_web(address: str) -> Path:
    name = re.sub(r"[^\w.+-]", "_", PurePosixPath(unquote(urlsplit(address).path)).name, flags=re.ASCII)
    key = hashlib.sha256(address.encode(errors="replace")).hexdigest()[:24]
    path = _downloads_folder() / key / (name.strip(".")[-100:] or "model")
    if not path.is_file():
        for folder in _downloads_folder().glob("*"):
            clear_abandoned(folder)
        request = urllib.request.Request(quote(address, safe=string.punctuation), headers={"User-Agent": "posable"})
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            check_head(head := response.read(512))  # an error page must not be kept as the model
            with replacing(path) as file:
                try:
                    _receive(response, head, file, path)
                except OSError as error:  # which `replacing` would take for a failure to write
                    raise _failure(address, error) from error
    return path


def _receive(response: HTTPResponse, head: bytes, file: BinaryIO, path: Path) -> None:
    """Write a response, of which `head` has been read. Raise OSError if it is cut short or too large."""
    size = int(response.headers.get("Content-Length", 0))
    room = shutil.disk_usage(path.parent).free // 2
    chunk = head
    with progress_bar(f"downloading {path.name}", size or None) as advance:
        while chunk:
            if max(size, file.tell()) > room:
                raise OSError(f"it would take over half of the free space in {cache_folder()}")
            advance(file.write(chunk))
            chunk = response.read(_CHUNK)
    if file.tell() < size:
        raise OSError(f"the connection ended after {file.tell():,} of {size:,} bytes")


def _failure(address: str, error: Exception) -> PosableError:
    cause = str(error).partition("\n")[0].removeprefix("<urlopen error ").rstrip(">.")
    return PosableError(f"Cannot download {_without_query(address)}: {cause}.\nCheck the address and the connection.")


def _without_query(address: str) -> str:
    """Return an address without its query and its fragment, which may hold a token."""
    return re.split("[?#]", address)[0]

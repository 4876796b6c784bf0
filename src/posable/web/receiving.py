"""Writing the body of an upload to disk, within the limit for its kind."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from aiohttp import BodyPartReader, web

from posable.core.errors import PosableError
from posable.web.disk import require_room
from posable.web.protocol.replies import UploadLimits
from posable.web.uploads import UploadedPictures

UPLOAD_LIMITS = UploadLimits(
    photo=128 << 20, pictures=2 << 30, session=512 << 20, model=2 << 30, data=16 << 30, sliders=128 << 20
)
_MAX_NAME = 120
_CHUNK_BYTES = 1 << 18


def uploaded_name(request: web.Request, default: str) -> str:
    """Return the user's name for what a request uploads."""
    return request.query.get("name", default)[-_MAX_NAME:]


async def receive_file(request: web.Request, path: Path, name: str, kind: str, limit: int) -> None:
    """Write a request's body to a new file, whole or not at all. `name` and `kind` are for messages."""
    with _receiving(request, path, name, kind, limit) as file:
        async for chunk in request.content.iter_any():
            file.write(chunk)


async def receive_pictures(request: web.Request) -> UploadedPictures:
    """Receive one video or archive, or a form with many files. Those go into a zip, so their names are never paths."""
    name = uploaded_name(request, "pictures")
    kind = "video or a set of pictures"
    is_form = request.content_type == "multipart/form-data"
    with _explaining_failure(name):
        pictures = UploadedPictures(name, ".zip" if is_form else "")
    if is_form:
        with _receiving(request, pictures.path, name, kind, UPLOAD_LIMITS.pictures) as file:
            await _write_zip(request, file)
    else:
        await receive_file(request, pictures.path, name, kind, UPLOAD_LIMITS.pictures)
    return pictures


async def _write_zip(request: web.Request, file: BinaryIO) -> None:
    try:
        with zipfile.ZipFile(file, "w") as archive:
            async for part in await request.multipart():
                if not isinstance(part, BodyPartReader) or not part.filename:
                    raise ValueError("a part is not a file")
                with archive.open(part.filename.encode(errors="replace").decode(), "w", force_zip64=True) as member:
                    while chunk := await part.read_chunk(_CHUNK_BYTES):
                        member.write(chunk)
    except ValueError as error:
        raise PosableError("The files did not arrive whole. Choose them again.") from error


@contextmanager
def _receiving(request: web.Request, path: Path, name: str, kind: str, limit: int) -> Iterator[BinaryIO]:
    """Yield a new file for a request's body, unless that is too large. The file is deleted if it is not finished."""
    if request.content_length is None or request.content_length > limit:
        text = f"{name} is too large: the limit for a {kind} is {limit >> 20} MB."
        raise web.HTTPRequestEntityTooLarge(limit, request.content_length or 0, text=text)
    with _explaining_failure(name):
        path.parent.mkdir(parents=True, exist_ok=True)
        require_room(path.parent, request.content_length, name)
        file = path.open("xb")
        try:
            with file:
                yield file
        except BaseException:
            path.unlink(missing_ok=True)
            raise


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PosableError(f"Cannot receive {name}: {error.strerror or error}.") from error

"""Finds the model among other files: the newest snapshot of a training folder, or the one model in a zip."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import TypeVar

from posable.core.errors import PosableError
from posable.core.files import MODEL_NAME
from posable.importers import lcgan, mobilestylegan
from posable.importers.containers import admit_member, torch_folder
from posable.importers.landmarks import MODEL_SUFFIXES
from posable.importers.limits import ReadBudget, UnreadableError, damage

AnyPurePath = TypeVar("AnyPurePath", bound=PurePath)

_SNAPSHOT = re.compile(r"network-snapshot-([0-9]+)\.pkl|([0-9]{6,})\.pt|network-final\.pkl")  # NVIDIA's, rosinality's
_MOST_NAMED = 3


def find_snapshot(folder: Path) -> Path | None:
    """Find the newest snapshot of a StyleGAN's training run, in a folder or in the one folder in it that has any."""
    return _newest_snapshot(folder.glob("*.p*")) or _newest_snapshot(folder.glob("*/*.p*"))


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield a model's file as it is or, if it is a zip around a model, a temporary copy of that model.

    Errors name the copy by its place in the zip.
    """
    if not _is_plain_zip(path):
        yield path
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            file, member = _extract(path, Path(folder, "model"))  # an LC-GAN also looks one folder up
        except UnreadableError as error:
            raise PosableError(f"{path} {error}") from error
        try:
            yield file
        except PosableError as error:
            raise PosableError(str(error).replace(str(file), f"{member} in {path}")) from error


def _newest_snapshot(files: Iterable[AnyPurePath]) -> AnyPurePath | None:
    """Return the snapshot with the highest number, or None if there is none or they belong to several runs."""
    found = {file: match for file in files if (match := _SNAPSHOT.fullmatch(file.name))}
    if len({file.parent for file in found}) != 1:
        return None
    return max(found, key=lambda file: float(found[file][1] or found[file][2] or "inf"))


def _is_plain_zip(path: Path) -> bool:
    """Tell whether a file is a whole zip that no importer reads as it is."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return False
        try:
            names = zipfile.ZipFile(file).namelist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            return False  # the importer reports the damage
    is_npz = all(name.endswith(".npy") for name in names)
    return torch_folder(names) is None and mobilestylegan.folder_in(names) is None and not is_npz


def _extract(path: Path, folder: Path) -> tuple[Path, PurePosixPath]:
    """Write a zip's model into a folder, beside an LC-GAN's options. Return its file, and its name in the zip."""
    budget = ReadBudget(path.stat().st_size)
    folder.mkdir()
    with zipfile.ZipFile(path) as archive:
        listed = {PurePosixPath(entry.filename.replace("\\", "/")): entry for entry in archive.infolist()}
        files = {name: entry for name, entry in listed.items() if not (entry.is_dir() or name.name.startswith("."))}
        model = _choose(list(files))
        # A member's own name never decides where it is written.
        targets = {model: folder / re.sub(r"[^\w.+-]", "_", model.name)[-100:]}
        for place in (model.parent.parent, model.parent):
            if (options := place / lcgan.OPTIONS_NAME) in files:
                targets[options] = folder / lcgan.OPTIONS_NAME
        for name, target in targets.items():
            admit_member(files[name], budget)
            try:
                with archive.open(files[name]) as packed, target.open("wb") as file:
                    shutil.copyfileobj(packed, file)
            except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
                raise damage("its zip archive is not whole") from error
    return targets[model], model


def _choose(names: list[PurePosixPath]) -> PurePosixPath:
    """Return the model among a zip's files: the only one, or the one that its run folder would give."""
    models = names if len(names) == 1 else [name for name in names if name.suffix.lower() in MODEL_SUFFIXES]
    if len(models) == 1:
        return models[0]
    for usual in (MODEL_NAME, *lcgan.CHECKPOINT_NAMES):
        if len(named := [name for name in models if name.name == usual]) == 1:
            return named[0]
    if snapshot := _newest_snapshot(models):
        return snapshot
    if not models:
        raise UnreadableError("is a zip with no model file in it. If it holds pictures, train a model on it.")
    shown = ", ".join(name.name[:60] for name in models[:_MOST_NAMED]) + ", ..." * (len(models) > _MOST_NAMED)
    raise UnreadableError(f"holds {len(models)} model files ({shown}). Unpack it, and name one.")

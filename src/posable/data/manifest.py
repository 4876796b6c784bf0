"""A run's manifest: the name and digest of each training picture and, with `--fit subject`, its crop."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from posable.core.files import replacing
from posable.data.dataset import Dataset
from posable.data.entries import DIGEST_BYTES
from posable.data.sources import Source
from posable.data.survey import CENTRE, Crop, Crops


class _Line(NamedTuple):
    name: str
    digest: str
    crop: Crop | None


def write_manifest(dataset: Dataset, path: Path) -> None:
    with replacing(path) as file:
        file.writelines(json.dumps(line if line.crop else line[:2]).encode() + b"\n" for line in _lines(dataset))


def used_digests(path: Path) -> set[str]:
    """Return the digests in a manifest, which `open_source` needs to resume its run. A missing manifest has none."""
    return {line.digest for line in _read(path)}


def stored_crops(source: Source, path: Path) -> Crops:
    """Return the crops that a manifest holds for a source's files, which it knows by their contents."""
    by_digest = {line.digest: line.crop for line in _read(path) if line.crop}
    digests = (entry.digest()[:DIGEST_BYTES].hex() for entry in source.entries) if by_digest else ()
    return {index: by_digest[digest] for index, digest in enumerate(digests) if digest in by_digest}


def differences(dataset: Dataset, path: Path) -> str | None:
    """Describe which pictures were added, removed or changed since the manifest was written, or return None."""
    before = {line.name: line.digest for line in _read(path)}
    if not before:
        return None
    now = {line.name: line.digest for line in _lines(dataset)}
    kinds = {
        "added": [name for name in now if name not in before],
        "missing": [name for name in before if name not in now],
        "changed": [name for name in now if before.get(name, now[name]) != now[name]],
    }
    described = (
        f"{len(names)} {kind} ({names[0]}{', ...' * (len(names) > 1)})" for kind, names in kinds.items() if names
    )
    return ", ".join(described) or None


def _read(path: Path) -> list[_Line]:
    """Return a manifest's lines, or none if it is missing or damaged."""
    try:
        rows = map(json.loads, path.read_bytes().splitlines())
        return [_Line(str(name), str(digest), _parse_crop(*crop) if crop else None) for name, digest, *crop in rows]
    except (OSError, ValueError, TypeError):
        return []


def _parse_crop(fractions: list[float]) -> Crop:
    if not all(0 < fraction <= 1 for fraction in fractions):
        raise ValueError(fractions)
    return Crop(*fractions)


def _lines(dataset: Dataset) -> Iterator[_Line]:
    for start, index in zip(itertools.count(0, DIGEST_BYTES), dataset.survey.usable):
        crop = None if isinstance(dataset.framing, str) else dataset.framing.get(index, CENTRE)
        yield _Line(dataset.source.names[index], dataset.survey.digests[start : start + DIGEST_BYTES].hex(), crop)

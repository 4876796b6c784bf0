"""A run's manifest: the name and digest of each training picture, from which a later change to them can be named."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from posable.core.files import replacing
from posable.data.dataset import Dataset
from posable.data.sources import DIGEST_BYTES


def write_manifest(dataset: Dataset, path: Path) -> None:
    with replacing(path) as file:
        file.writelines(json.dumps(entry).encode() + b"\n" for entry in _entries(dataset))


def used_digests(path: Path) -> set[str]:
    """Return the digests in a manifest, which `open_source` needs to resume its run. A missing manifest has none."""
    return set(_read(path).values())


def differences(dataset: Dataset, path: Path) -> str | None:
    """Describe which pictures were added, removed or changed since the manifest was written, or return None."""
    before = _read(path)
    if not before:
        return None
    now = dict(_entries(dataset))
    kinds = {
        "added": [name for name in now if name not in before],
        "missing": [name for name in before if name not in now],
        "changed": [name for name in now if before.get(name, now[name]) != now[name]],
    }
    described = (
        f"{len(names)} {kind} ({names[0]}{', ...' * (len(names) > 1)})" for kind, names in kinds.items() if names
    )
    return ", ".join(described) or None


def _read(path: Path) -> dict[str, str]:
    try:
        return {name: str(digest) for name, digest in map(json.loads, path.read_bytes().splitlines())}
    except (OSError, ValueError, TypeError):
        return {}


def _entries(dataset: Dataset) -> Iterator[tuple[str, str]]:
    for start, index in zip(itertools.count(0, DIGEST_BYTES), dataset.survey.usable):
        yield dataset.source.names[index], dataset.survey.digests[start : start + DIGEST_BYTES].hex()

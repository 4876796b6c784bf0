"""A list of a run's pictures, from which a later change to them can be named."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from posable.core.files import replacing
from posable.data.dataset import Dataset
from posable.data.survey import DIGEST_BYTES


def write_manifest(dataset: Dataset, path: Path) -> None:
    with replacing(path) as file:
        file.writelines(json.dumps(entry).encode() + b"\n" for entry in _entries(dataset))


def differences(dataset: Dataset, path: Path) -> str | None:
    """In words; None if there is no list to compare with."""
    try:
        before = dict(map(json.loads, path.read_bytes().splitlines()))
    except (OSError, ValueError, TypeError):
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


def _entries(dataset: Dataset) -> Iterator[tuple[str, str]]:
    for start, index in zip(itertools.count(0, DIGEST_BYTES), dataset.survey.usable):
        yield dataset.source.names[index], dataset.survey.digests[start : start + DIGEST_BYTES].hex()

"""The switch from the generators' fast operations to their plain reference forms."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class _Switch(threading.local):
    is_on = False


_switch = _Switch()


@contextmanager
def reference_operations() -> Iterator[None]:
    """Run generators, in this thread, on standard operations alone: no caches, bands, tiles or custom gradients."""
    was_on = _switch.is_on
    _switch.is_on = True
    try:
        yield
    finally:
        _switch.is_on = was_on


def uses_reference_operations() -> bool:
    """Tell whether the switch is on. It always is while `torch.export` traces."""
    return torch.compiler.is_exporting() or _switch.is_on

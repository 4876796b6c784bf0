"""Where networks run, and in which precision."""

import ctypes
import platform
from dataclasses import dataclass
from typing import TypeVar

import torch

from posable.core.errors import PosableError

Network = TypeVar("Network", bound=torch.nn.Module)


@dataclass(frozen=True)
class Placement:
    """A placement keeps weights in float32 on `device`, and runs convolutions and their activations in `dtype`."""

    device: torch.device
    dtype: torch.dtype

    def take(self, network: Network) -> Network:
        """Move a network to the device, with its convolution weights laid out channels-last."""
        network.to(device=self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network

    def autocast(self) -> torch.autocast:
        reduced = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if reduced else None, enabled=reduced)

    def __str__(self) -> str:
        return f"{self.device} in {str(self.dtype).removeprefix('torch.')}"


def choose_placement(device: str | torch.device | None = None, precision: str = "auto") -> Placement:
    """Choose the named device, or the best one present, and the fastest precision that it computes natively."""
    if precision not in ("auto", "float32"):
        raise PosableError(f"Unknown precision {precision!r}: use 'auto' or 'float32'.")
    present = _present_devices()
    name = present[0] if device in (None, "auto") else str(device)
    if name not in present:
        raise PosableError(f"The device {name!r} is not available here. Choose from: {', '.join(present)}.")
    chosen = torch.device(name)
    reduced = precision == "auto" and _has_native_bfloat16(chosen)
    return Placement(chosen, torch.bfloat16 if reduced else torch.float32)


def _present_devices() -> list[str]:
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    apple = ["mps"] if torch.backends.mps.is_available() else []
    return [*(["cuda", *cards] if cards else []), *apple, "cpu"]


def _has_native_bfloat16(device: torch.device) -> bool:
    # Emulated bfloat16 is about ten times slower than float32, so being supported is not enough.
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it unmaps each one, and every step faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        mmap_threshold = -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 25)  # the most that it accepts

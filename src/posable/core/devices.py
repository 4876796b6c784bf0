"""Where networks run, and in which precision."""

import ctypes
import functools
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

from posable.core.errors import DeviceWarning, PosableError

Network = TypeVar("Network", bound=torch.nn.Module)

# MPS, the CPU's allocator and CUDA's own libraries raise a plain RuntimeError.
_OUT_OF_MEMORY = re.compile(r"out of memory|DefaultCPUAllocator|_STATUS_ALLOC_FAILED|Invalid buffer size|bad_alloc")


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
    chosen = torch.device(_best_device() if device in (None, "auto") else _checked_device(str(device)))
    reduced = precision == "auto" and _has_native_bfloat16(chosen)
    return Placement(chosen, torch.bfloat16 if reduced else torch.float32)


def _best_device() -> str:
    """Return the first device that works, and warn if that passes over a graphics card."""
    present = _present_devices()
    best = next(name for name in present if not _problem_with(name))
    if best != present[0]:
        warnings.warn(f"Using {best}. {_problem_with(present[0])}", DeviceWarning, stacklevel=1)
    return best


def _checked_device(name: str) -> str:
    present = _present_devices()
    if name in ("mps:0", "cpu:0"):  # as tensors name them
        name = name.removesuffix(":0")
    if name not in present:
        raise PosableError(f"The device {name!r} is not available here. Choose from: {', '.join(present)}.")
    if problem := _problem_with(name):
        raise PosableError(problem)
    return name


@functools.cache
def _problem_with(name: str) -> str | None:
    """Try a convolution on an NVIDIA card, and say why it fails. PyTorch lists cards that it has no kernels for."""
    if not name.startswith("cuda"):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's own warning fills a screen
            ones = torch.ones(1, 1, 3, 3, device=name)
            torch.conv2d(ones, ones).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        return (
            f"PyTorch cannot use the graphics card {name} ({cause}).\n"
            "Cards before the GTX 16 and RTX series need its CUDA 12.6 build: see docs/installing.md."
        )
    return None


def _present_devices() -> list[str]:
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    apple = ["mps"] if torch.backends.mps.is_available() else []
    return [*(["cuda", *cards] if cards else []), *apple, "cpu"]


def _has_native_bfloat16(device: torch.device) -> bool:
    # Emulated bfloat16 is about ten times slower than float32, so being supported is not enough.
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error says that a CUDA card, Apple's MPS or the CPU has run out of memory."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error)) is not None


def benchmarked_convolutions() -> AbstractContextManager[None]:
    """Let cuDNN time its algorithms inside the block. Unlike `cudnn.flags`, this touches no other setting."""
    return _overriding(torch.backends.cudnn, "benchmark", True)


@contextmanager
def without_tf32() -> Iterator[None]:
    """Convolve in true float32 inside the block. By default, recent NVIDIA cards round the inputs to 10 bits."""
    cudnn = torch.backends.cudnn
    convolutions = cudnn.conv  # type: ignore[attr-defined]
    with ExitStack() as stack:
        # The wider setting is tried first: once the narrow one has been set, it no longer follows the caller's.
        for settings in (cudnn, convolutions):
            if convolutions.fp32_precision != "ieee":
                stack.enter_context(_overriding(settings, "fp32_precision", "ieee"))
        yield


@contextmanager
def _overriding(settings: object, name: str, value: object) -> Iterator[None]:
    before = getattr(settings, name)
    setattr(settings, name, value)
    try:
        yield
    finally:
        setattr(settings, name, before)


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it unmaps each one, and every step faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        mmap_threshold = -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 25)  # the most that it accepts

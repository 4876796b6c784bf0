import numpy as np
import pytest
import torch

from posable.core.devices import is_out_of_memory


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_a_failed_allocation_on_the_cpu_is_out_of_memory(allocate):
    with pytest.raises((RuntimeError, MemoryError)) as raised:
        allocate(2**58)
    assert is_out_of_memory(raised.value)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.OutOfMemoryError(), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GiB, other allocations: 464.00 KiB"), True),
        (RuntimeError("Invalid buffer size: 20.00 GiB"), True),  # MPS, for one tensor beyond Metal's limit
        (RuntimeError("mat1 and mat2 shapes cannot be multiplied"), False),
        (ValueError("out of memory.png is not a picture"), False),
    ],
)
def test_out_of_memory_is_told_from_other_errors(error, expected):
    assert is_out_of_memory(error) is expected

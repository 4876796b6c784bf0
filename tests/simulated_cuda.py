"""A CUDA device that computes on the processor. It refuses to mix devices, and notes each time that a card would wait.

It knows nothing of real kernels, their speed or their memory.
"""

import traceback
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from posable.core import devices

CUDA = torch.device("cuda", 0)
PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero", "unique", "equal", "linalg_eigh"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad", "view_as", "expand_as"}


def has(tensor, mark):
    return tensor.layout == torch.strided and getattr(tensor.untyped_storage(), mark, False)


def marked(result, mark="on_card"):
    for tensor in tensors_in(result):
        setattr(tensor.untyped_storage(), mark, True)
    return result


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def names_the_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class SimulatedCuda(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = []  # the line of posable that caused each

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name == "__get__":
            if not has(args[0], "on_card"):
                return function(*args)
            attribute = function.__self__.__name__
            return PROPERTIES[attribute] if attribute in PROPERTIES else marked(function(*args))
        if name == "pin_memory":
            return marked(args[0].clone(), "is_pinned_copy")
        if name in ("to", "cpu"):
            return self._moved(function, *args, **kwargs)
        inputs = tensors_in(args, kwargs)
        is_on_card = any(has(each, "on_card") for each in inputs)
        if is_on_card:
            self._check(name, inputs, args, kwargs)
        if name.startswith("new_") or name.endswith("_like") or name == "copy_":
            is_on_card = has(args[0], "on_card")
        if kwargs.get("device") is not None:
            is_on_card = names_the_card(kwargs["device"])
            kwargs["device"] = "cpu" if is_on_card else kwargs["device"]
        result = function(*args, **kwargs)
        if not is_on_card or name == "__set__":
            return result
        is_made_of_numbers = name in ("tensor", "as_tensor", "asarray") and not any(has(x, "on_card") for x in inputs)
        if is_made_of_numbers or name == "new_tensor":
            self._wait()
            result = result.clone()
        return marked(result)

    def _check(self, name, inputs, args, kwargs):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        is_mixed = any(not has(each, "on_card") and (each.dim() or name == "stack") for each in inputs if each.numel())
        is_indexing = name in ("__getitem__", "__setitem__") and has(args[0], "on_card")
        if is_mixed and not is_indexing and name not in MAY_MIX:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        is_masking = name == "__getitem__" and any(each.dtype == torch.bool for each in inputs[1:])
        if name in READS or is_masking or (is_mixed and (is_indexing or name == "copy_")):
            self._wait()

    def _moved(self, function, tensor, *args, **kwargs):
        was_on_card = has(tensor, "on_card")
        is_on_card = was_on_card and function.__name__ == "to"
        for value in (*args, *kwargs.values()):
            if isinstance(value, Tensor | str | torch.device):
                is_on_card = has(value, "on_card") if isinstance(value, Tensor) else names_the_card(value)
        args = ["cpu" if names_the_card(value) else value for value in args]
        kwargs = {name: "cpu" if names_the_card(value) else value for name, value in kwargs.items()}
        result = function(tensor, *args, **kwargs)
        if is_on_card != was_on_card:
            result = result.clone()
            if not (kwargs.get("non_blocking") and has(tensor, "is_pinned_copy")):
                self._wait()
        return marked(result) if is_on_card else result

    def _wait(self):
        frames = traceback.StackSummary.extract(traceback.walk_stack(None), lookup_lines=False)
        self.waits.append(next((f"{x.filename}:{x.lineno}" for x in frames if "src/posable" in x.filename), None))


@contextmanager
def simulated_cuda():
    """Make `device="cuda"` work on this thread, in float32. Yields the list of waits, which the caller may clear."""
    with pytest.MonkeyPatch.context() as patch, SimulatedCuda() as card:
        patch.setattr(devices, "_present_devices", lambda: ["cuda", "cuda:0", "cpu"])
        patch.setattr(devices, "_problem_with", lambda name: None)
        patch.setattr(devices, "_has_native_bfloat16", lambda device: False)
        yield card.waits

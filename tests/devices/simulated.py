"""A second device that computes on the CPU, but keeps a GPU's rules.

Its tensors cannot meet the host's in one operation, become NumPy arrays or take the host's
generator, and every read by the host is counted. It changes torch for good, so it needs a process
of its own: tests/devices/test_simulated.py starts one.
"""

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
NAME = "simulated"
_setup_privateuseone_for_python_backend(NAME)
DEVICE = torch.device(NAME, 0)
getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
torch.__future__.set_overwrite_module_params_on_conversion(True)

operations, waits = [], []  # all that ran on the device, and those that would stall the host

_TRANSFERS = (aten._to_copy.default, aten.copy_.default)
_INDEXING = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)
_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_own_generators = {}


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        self = super().__new__(cls)
        if torch.device(device).type == NAME:
            _own_generators[self._cdata] = self
        return self


torch.Generator = _Generator


class Simulated(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, held.shape, **layout, dtype=held.dtype, device=DEVICE
        )
        self.held = held
        return self

    def __repr__(self):
        return f"Simulated({self.held})"

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        from_host = [t for t in tensors if not isinstance(t, cls) and t.ndim]
        may_mix = func in _TRANSFERS or (func in _INDEXING and isinstance(args[0], cls))
        if from_host and not may_mix:
            raise RuntimeError(f"{func} was given tensors on two devices")
        if (generator := kwargs.get("generator")) and generator._cdata not in _own_generators:
            raise RuntimeError(f"{func} was given the host's generator")
        to_host = torch.device(kwargs.get("device") or DEVICE).type == "cpu"
        by_mask = func in _INDEXING and any(t.dtype == torch.bool for t in tensors[1:])
        reads = by_mask if func in _INDEXING else not _READS.isdisjoint(func.tags)
        operations.append(func)
        if reads or to_host or from_host:
            waits.append(func)

        held_args, held_kwargs = tree_map_only(cls, lambda t: t.held, (args, kwargs))
        result = func(*held_args, **held_kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        if to_host or (func is aten.copy_.default and not isinstance(args[0], cls)):
            return result
        return return_and_correct_aliasing(
            func, args, kwargs, tree_map_only(torch.Tensor, cls, result)
        )


def _allocating(func):
    return lambda *args, **kwargs: Simulated(func(*args, **kwargs | {"device": "cpu"}))


_library = torch.library.Library("aten", "IMPL")
for _func in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default):
    _library.impl(_func, _allocating(_func), "PrivateUse1")
_library.impl(
    "_copy_from", lambda source, target, *_: Simulated(target.held.copy_(source)), "PrivateUse1"
)

# As on a GPU, autocast rounds the factors of convolutions and products.
_autocast = torch.library.Library("_", "IMPL")
_autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")


def _in_bfloat16(func):
    def run(*args):
        with torch.autocast(NAME, enabled=False):
            return func(*tree_map_only(torch.Tensor, torch.Tensor.bfloat16, args))

    return run


for _func in (aten.conv2d.default, aten.conv_transpose2d.input, aten.linear.default):
    _library.impl(_func, _in_bfloat16(_func), "AutocastPrivateUse1")

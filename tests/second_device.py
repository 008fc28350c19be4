"""A second device on a machine that has none: CPU tensors whose storage is marked, held to a GPU's rules."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)
_WAITS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "nonzero", "bincount"}
_WAITS |= {"inverse", "linalg_inv", "linalg_solve", "linalg_pinv", "linalg_eigh", "tensor", "new_tensor"}

# From the list under torch.use_deterministic_algorithms: what CUDA then refuses, always or only to differentiate.
# That list still has cumsum, but torch now has a deterministic scan (ATen/native/cuda/ScanUtils.cuh).
_UNREPEATABLE = {"histc", "bincount", "put_"}
_UNREPEATABLE_GRADIENT = {"grid_sample", "adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool3d", "nll_loss"}


class MixUp(Exception):
    pass


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor)]


def _is_there(tensor):
    return hasattr(tensor.untyped_storage(), "is_there")


def _is_unrepeatable(name, args, kwargs):
    if name in ("median", "nanmedian"):
        return len(args) > 1 or "dim" in kwargs
    differentiated = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in _tensors(args))
    modes = {each for each in (*args, *kwargs.values()) if isinstance(each, str)}
    resamples = name in ("pad", "interpolate") and not modes.isdisjoint({"reflect", "linear", "bilinear", "bicubic"})
    return name in _UNREPEATABLE or (differentiated and (resamples or name in _UNREPEATABLE_GRADIENT))


class SecondDevice(TorchFunctionMode):
    """Refuses what mixes `DEVICE` with the host, and counts the calls at which the host would wait for a GPU.

    Under deterministic algorithms it also refuses the ops that CUDA does.
    """

    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        given = _tensors(args, kwargs)
        there = any(map(_is_there, given))
        if function == Tensor.device.__get__:
            return DEVICE if there else torch.device("cpu")
        if function == Tensor.is_cpu.__get__:
            return not there
        if there and torch.are_deterministic_algorithms_enabled() and _is_unrepeatable(name, args, kwargs):
            raise MixUp(f"{name} has no deterministic CUDA kernel")
        if name in ("to", "cpu"):
            return self._move(function, args, kwargs)
        if there:
            self._check(name, args, given)
        if kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]) == DEVICE
            if there and kwargs.get("generator"):
                raise MixUp(f"{name} was given the host's generator")
        self.waits += there and name in _WAITS
        result = function(*args, **kwargs)
        for tensor in _tensors(result) if there else ():
            if not any(tensor.untyped_storage() is each.untyped_storage() for each in given):
                tensor.untyped_storage().is_there = True
        return result

    def _move(self, function, args, kwargs):
        source, *rest = [*args, *kwargs.values()]
        places = [_is_there(each) for each in _tensors(rest)]
        places += [torch.device(each) == DEVICE for each in rest if isinstance(each, str | torch.device)]
        there = function.__name__ == "to" and (places[0] if places else _is_there(source))
        result = source.to(
            function(*args, **kwargs).dtype, copy=kwargs.get("copy", False) or there != _is_there(source)
        )
        if there:
            result.untyped_storage().is_there = True
        self.waits += there != _is_there(source)
        return result

    def _check(self, name, args, given):
        if name in ("numpy", "__array__"):
            raise MixUp("NumPy can't read the device's memory")
        if name in ("__getitem__", "__setitem__"):
            indices = _tensors(args[1])
            if not _is_there(args[0]) and any(_is_there(index) and index.ndim for index in indices):
                raise MixUp("an index on the device was given to a tensor on the host")
            self.waits += any(index.dtype == torch.bool or not (index.ndim and _is_there(index)) for index in indices)
            if not indices:  # a copy, which may cross
                self.waits += not all(map(_is_there, given))
                return
            given = _tensors(args[0], args[2:])
        if name in ("copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"):
            return
        changed = given[:1] if name.endswith("_") and not name.endswith("__") else []
        if any(not _is_there(each) for each in changed + [each for each in given if each.ndim]):
            raise MixUp(f"{name} was given tensors on the device and on the host")

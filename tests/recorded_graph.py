"""A CUDA graph's rules, on a CPU: it records ops with their tensors, refuses what a capture refuses, and replays."""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten


class CaptureError(Exception):
    pass


def tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def needs_the_host(op, args):
    """Whether a GPU would stop here for a value or a shape to go to the host, or for data to come from it."""
    if op.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
        return any(index.dtype == torch.bool for index in tensors(args[1]))
    return op is aten.lift_fresh.default or bool(
        {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags)
    )


class NoExports(TorchFunctionMode):
    """These reach no op on a CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("tolist", "numpy", "cpu", "__array__", "tensor", "new_tensor"):
            raise CaptureError(function.__name__)
        return function(*args, **kwargs or {})


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self._overwritten = [], []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if needs_the_host(op, args) or kwargs.get("device") == torch.device("meta") or kwargs.get("generator"):
            raise CaptureError(op)
        for argument, value in zip(op._schema.arguments, args, strict=False):
            if argument.is_write:
                self._overwritten += [
                    (each.untyped_storage(), each.untyped_storage().clone()) for each in tensors(value)
                ]
        result = op(*args, **kwargs)
        if not op.is_view and torch.Tag.inplace_view not in op.tags:
            # Fresh views, since a tensor may change its shape later.
            pinned = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs, result))
            self.calls.append((op, *pinned))
        return result

    @contextmanager
    def capture(self):
        """Leaves every tensor as it was. One that is made with no device, which means on the host, is refused."""
        with torch.device("meta"), NoExports(), self:
            yield
        for storage, before in reversed(self._overwritten):
            storage.copy_(before)

    @torch.no_grad()
    def replay(self):
        for op, args, kwargs, result in self.calls:
            for held, new in zip(tensors(result), tensors(op(*args, **kwargs)), strict=True):
                held.copy_(new)

    def outline(self):
        """Each op, with its tensors' shapes and its other arguments."""
        return [
            (op, [getattr(leaf, "shape", leaf) for leaf in tree_leaves((args, kwargs))])
            for op, args, kwargs, _ in self.calls
        ]

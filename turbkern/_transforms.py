"""What `torch.func` needs of an op, beyond what the dispatcher gives it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

Function = Callable[..., Any]


def active() -> bool:
    return torch._C._are_functorch_transforms_active()


def in_forward_mode(tensors: Sequence[Tensor | None]) -> bool:
    """Under `hessian`, a tensor doesn't show the tangent that it carries at an outer level."""
    if active() and any(level.key() == _functorch.TransformType.Jvp for level in _functorch.get_interpreter_stack()):
        return True
    return any(x is not None and forward_ad.unpack_dual(x).tangent is not None for x in tensors)


def differentiable(op: Function, save: Function, derivative: Function) -> Function:
    """`torch.func.grad` refuses the `autograd.Function` that torch.library makes for an op, and takes this one."""

    class Transformable(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(*args: Any) -> Any:
            return op(*(arg.items if isinstance(arg, _Leaf) else arg for arg in args))

        @staticmethod
        def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
            save(ctx, [arg.items if isinstance(arg, _Leaf) else arg for arg in inputs], output)

        @staticmethod
        def backward(ctx: Any, *grads: Tensor) -> Any:
            return derivative(ctx, *grads)

    return lambda *args: Transformable.apply(*(_Leaf(arg) if isinstance(arg, list | tuple) else arg for arg in args))


class _Leaf:
    """A list that the transforms take as one argument, with one gradient."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items


def _item(args: Sequence[Any], dims: Sequence[Any], index: int) -> list[Any]:
    return [arg.select(dim, index) if isinstance(dim, int) else arg for arg, dim in zip(args, dims, strict=True)]


def _loop(op: Function, size: int, dims: Sequence[Any], args: Sequence[Any]) -> tuple[Any, int]:
    results = [op(*_item(args, dims, i)) for i in range(size)]
    stacked = (
        torch.stack(results) if isinstance(results[0], Tensor) else tuple(map(torch.stack, zip(*results, strict=True)))
    )
    return stacked, 0


def _only_frames_vary(dims: Sequence[Any], framed: int) -> bool:
    return not any(isinstance(dim, int) for dim in dims[framed:])


def _fold(tensor: Tensor, dim: int | None, size: int, frames: int) -> Tensor:
    """The mapped axis as further frames."""
    tensor = tensor[None] if dim is None else tensor.movedim(dim, 0)
    return tensor.expand(size, frames, *tensor.shape[2:]).flatten(0, 1)


def forward_rule(op: Function, check: Function, framed: int) -> Function:
    """One call for the whole batch if it can be laid along the frames, and otherwise one for each item."""

    def rule(info: Any, dims: Sequence[Any], *args: Any) -> tuple[Any, int]:
        size = info.batch_size
        if not _only_frames_vary(dims, framed):
            return _loop(op, size, dims, args)
        frames = check(*_item(args, dims, 0))[0]
        folded = [_fold(tensor, dim, size, frames) for tensor, dim in zip(args[:framed], dims, strict=False)]
        return op(*folded, *args[framed:]).unflatten(0, (size, frames)), 0

    return rule


def backward_rule(op: Function, framed: int) -> Function:
    """Likewise. The gradient of a tensor that has no frames would be summed over the batch, so it takes the loop."""

    def rule(info: Any, dims: Sequence[Any], *args: Any) -> tuple[Any, int]:
        size, needs, count = info.batch_size, args[-1], 1 + framed
        if not framed or not _only_frames_vary(dims, count) or any(needs[framed:]):
            return _loop(op, size, dims, args)
        grad, *tensors = _item(args, dims, 0)
        folded = [_fold(tensor, dim, size, len(grad)) for tensor, dim in zip(args[:count], dims, strict=False)]
        grads = zip(op(*folded, *args[count:]), tensors, needs, strict=False)
        return tuple(
            g.unflatten(0, (size, len(grad))).sum_to_size(size, *x.shape) if need else g.new_empty(size, 0)
            for g, x, need in grads
        ), 0

    return rule

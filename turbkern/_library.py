"""Registers an op, and its backward pass, with torch's dispatcher.

`turbkern::name(tensors, options)` gives the result. `turbkern::name_backward(grad, tensors, options, needs)` gives
one gradient for each tensor, which is empty unless `needs` asks for it. Results are always contiguous.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from turbkern import _backends, _checks, _transforms

LIBRARY = torch.library.Library("turbkern", "DEF")


@dataclass(frozen=True)
class Op:
    """An op's parts. `args` below is its tensors, then its options."""

    name: str
    tensors: Sequence[str]  # in the dispatcher's schema language; the first sets the result's dtype and device
    options: Sequence[str]
    check: Callable[..., Sequence[int]]  # (*args): raises, or gives the result's shape
    reference: Callable[..., Tensor]  # (*args)
    forward: Callable[..., Tensor]  # (backend, *args); never given an empty tensor
    backward: Callable[..., Sequence[Tensor | None]] | None  # (backend, needs, grad, *args); likewise
    framed: int = 0  # So many leading tensors, and the result, have frames along their first axis, or one for all.

    def register(self) -> Callable[..., Tensor]:
        schema = ", ".join([*self.tensors, *self.options])
        gradients = ", ".join(["Tensor"] * len(self.tensors))
        forward = _define(f"{self.name}({schema}) -> Tensor", self._run, self._fake)
        backward = _define(
            f"{self.name}_backward(Tensor grad, {schema}, bool[] needs) -> ({gradients})",
            lambda *args: _as_returned(self._run_backward(*args)),
            lambda *args: _as_returned(self._fake_backward(*args)),
        )
        count = len(self.tensors)

        def first_derivative(backward: Callable[..., Any], ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
            tensors = ctx.saved_tensors
            needs = [tensor is not None and ctx.needs_input_grad[i] for i, tensor in enumerate(tensors)]
            grads = backward(grad, *tensors, *ctx.options, needs)
            grads = [grads] if count == 1 else grads
            return *(g if need else None for g, need in zip(grads, needs, strict=True)), *[None] * len(ctx.options)

        save, save_with_grad = _saver(count), _saver(count + 1)
        torch.library.register_autograd(
            forward, functools.partial(first_derivative, backward), setup_context=save, lib=LIBRARY
        )
        torch.library.register_autograd(backward, self._second_derivative, setup_context=save_with_grad, lib=LIBRARY)
        torch.library.register_vmap(forward, _transforms.forward_rule(forward, self.check, self.framed), lib=LIBRARY)
        torch.library.register_vmap(backward, _transforms.backward_rule(backward, self.framed), lib=LIBRARY)
        transformable_backward = _transforms.differentiable(backward, save_with_grad, self._second_derivative)
        transformable = _transforms.differentiable(
            forward, save, functools.partial(first_derivative, transformable_backward)
        )

        def call(*args: Any) -> Tensor:
            # The dispatcher would silently drop a forward-mode tangent.
            if _transforms.in_forward_mode(args[:count]):
                self.check(*args)
                _backends.warn_of_fallback(self.name, "the kernels have no forward-mode derivative")
                with _no_autocast(args[0]):
                    return self.reference(*args)
            out: Tensor = transformable(*args) if _transforms.active() else forward(*args)
            return out

        return call

    def _is_empty(self, shape: Sequence[int], args: Sequence[Any]) -> bool:
        return 0 in shape or any(tensor is not None and tensor.numel() == 0 for tensor in args[: len(self.tensors)])

    def _fake(self, *args: Any) -> Tensor:
        like: Tensor = args[0]
        return like.new_empty(self.check(*args))

    def _run(self, *args: Any) -> Tensor:
        like: Tensor = args[0]
        shape = self.check(*args)
        if self._is_empty(shape, args):
            return like.new_zeros(shape)
        backend = _backends.select(self.name, like.device)
        out = self.reference(*args) if backend == "reference" else self.forward(backend, *args)
        return out.to(like.dtype).contiguous()

    def _check_backward(self, grad: Tensor, args: Sequence[Any]) -> Sequence[int]:
        shape = self.check(*args)
        _checks.check_tensors(self.name, {"the input": args[0], "grad": grad}, {})
        if grad.shape != tuple(shape):
            raise _checks.shape_error(self.name, "grad", str(tuple(shape)), grad)
        return shape

    def _fake_backward(self, grad: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        *args, needs = rest
        self._check_backward(grad, args)
        return tuple(x.new_empty(x.shape) if need else grad.new_empty(0) for x, need in zip(args, needs, strict=False))

    def _run_backward(self, grad: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        *args, needs = rest
        if self._is_empty(self._check_backward(grad, args), args):
            return tuple(blank.zero_() for blank in self._fake_backward(grad, *rest))
        backend = _backends.select(self.name, grad.device)
        if self.backward is None:
            _backends.warn_of_fallback(self.name, "the kernels have no derivative")
        if backend == "reference" or self.backward is None:
            grads: Sequence[Tensor | None] = _pull_back(self.reference, args, needs, grad)
        else:
            grads = self.backward(backend, needs, grad, *args)
        return tuple(
            grad.new_empty(0) if g is None else g.to(x.dtype).contiguous() for x, g in zip(args, grads, strict=False)
        )

    def _second_derivative(self, ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        *options, needs = ctx.options
        _backends.warn_of_fallback(self.name, "the kernels have no second derivative")

        def gradients(grad: Tensor, *tensors: Tensor | None) -> list[Tensor]:
            return [g for g in _pull_back(self.reference, [*tensors, *options], needs, grad) if g is not None]

        given = [cotangent for cotangent, need in zip(cotangents, needs, strict=True) if need]
        tensors = ctx.saved_tensors
        wanted = [tensor is not None and ctx.needs_input_grad[i] for i, tensor in enumerate(tensors)]
        with _no_autocast(tensors[0]):
            return *_pull_back(gradients, tensors, wanted, given), *[None] * len(ctx.options)


def _define(schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    op = getattr(torch.ops.turbkern, name).default
    torch.library.register_fake(op, fake, lib=LIBRARY)
    for device_type in ("cpu", "cuda"):  # Half precision can't hold a coordinate, so autocast goes up, not down.
        torch.library.register_autocast(op, device_type, torch.float32, lib=LIBRARY)
    return op


def _as_returned(tensors: tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
    """The dispatcher has no tuple of one."""
    return tensors[0] if len(tensors) == 1 else tensors


def _no_autocast(like: Tensor) -> torch.autocast:
    """For a reference that runs outside the dispatcher, where autocast would halve its matrix products."""
    return torch.autocast(like.device.type, enabled=False)


def _saver(count: int) -> Callable[..., None]:
    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(*inputs[:count])
        ctx.options = inputs[count:]

    return save


def _pull_back(
    function: Callable[..., Any], args: Sequence[Any], needs: Sequence[bool], cotangent: Any
) -> list[Tensor | None]:
    """The gradients of function(*args) by those of its leading arguments that `needs` marks."""
    chosen = [i for i, need in enumerate(needs) if need]

    def of_chosen(*tensors: Tensor) -> Any:
        replaced = dict(zip(chosen, tensors, strict=True))
        return function(*(replaced.get(i, arg) for i, arg in enumerate(args)))

    pull_back = torch.func.vjp(of_chosen, *(args[i] for i in chosen))[1]
    grads = dict(zip(chosen, pull_back(cotangent), strict=True))
    return [grads.get(i) for i in range(len(needs))]

"""Gradient descent whose step is one CUDA graph, so that a GPU never waits for Python."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor
from torch.optim.adam import adam

Result = TypeVar("Result")

_EAGER_STEPS = 3  # These compile kernels, plan FFTs and fill caches, none of which a capture allows.


class Adam:
    """Keeps its rates and counts on the device. Unlike torch's class, it doesn't spend a second importing dynamo."""

    def __init__(self, *groups: tuple[Iterable[Tensor], float], eps: float = 1e-12) -> None:
        """Each group is some parameters and their rate."""
        self._groups, self._eps = [(list(parameters), rate) for parameters, rate in groups], eps
        self._state = {
            each: (torch.zeros_like(each), torch.zeros_like(each), each.new_zeros(()))
            for parameters, _ in self._groups
            for each in parameters
        }

    def step(self, loss: Tensor, pace: Tensor) -> None:
        """`pace` is the share of each rate that this step takes."""
        for each in self._state:
            each.grad = None
        loss.backward()
        for parameters, rate in self._groups:
            if rows := [(each.detach(), each.grad, *self._state[each]) for each in parameters if each.grad is not None]:
                values, grads, means, squares, counts = map(list, zip(*rows, strict=True))
                adam(
                    *(values, grads, means, squares, [], counts),
                    lr=rate * pace,
                    beta1=0.9,
                    beta2=0.999,
                    eps=self._eps,
                    weight_decay=0,
                    amsgrad=False,
                    maximize=False,
                    fused=True,
                    capturable=True,
                )


def take_steps(step: Callable[..., Result], *tables: Tensor) -> Iterator[Result]:
    """Calls `step` with a row of each table in turn. A result holds until the next step.

    A GPU records one call and replays it. So all that varies must be in the tables, `step` must change its state in
    place, and it can't read a value on the host, draw a random number there, or make a shape that depends on values.

    >>> [total.item() for total in take_steps(torch.add, torch.tensor([1, 2]), torch.tensor([10, 20]))]
    [11, 22]
    """
    return (_from_graph if tables[0].is_cuda else _eagerly)(step, *tables)


def _eagerly(step: Callable[..., Result], *tables: Tensor) -> Iterator[Result]:
    return (step(*(table[index] for table in tables)) for index in range(len(tables[0])))


def _from_graph(step: Callable[..., Result], *tables: Tensor) -> Iterator[Result]:
    device, inputs = tables[0].device, [table.new_empty(table.shape[1:]) for table in tables]
    side, graph = _side_stream(device), torch.cuda.CUDAGraph()
    for index in range(len(tables[0])):
        with torch.cuda.device(device):
            for held, table in zip(inputs, tables, strict=True):
                held.copy_(table[index])
            if index < _EAGER_STEPS:
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    result = step(*inputs)
                torch.cuda.current_stream().wait_stream(side)
            else:
                if index == _EAGER_STEPS:  # A capture runs nothing. The caller's other threads may go on using CUDA.
                    with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                        result = step(*inputs)
                graph.replay()
        yield result


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The default stream can't be captured, and each new one would keep a cuBLAS workspace of its own."""
    return torch.cuda.Stream(device)

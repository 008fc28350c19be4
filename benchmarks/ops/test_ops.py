"""Every turbkern op against its peers. The cases and the measurements are those of `python -m turbkern.bench`."""

import functools

import pytest
import torch

from turbkern.bench import machine
from turbkern.bench.cases import CASES
from turbkern.bench.peers import OURS, contenders
from turbkern.bench.trial import Arena, Trial, passes

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def trials():
    for case in CASES.values():
        for size in case.sizes:
            problem = case.problem(size, DEVICE)
            for name in contenders(problem):
                for which in passes(problem, name):
                    yield pytest.param(
                        case.name, size, name, which, id=f"{case.name}-{size[0]}x{size[1]}-{name}-{which}"
                    )


@functools.lru_cache(maxsize=1)
def arena(case, size):
    machine.keep_freed_memory()
    return Arena(CASES[case], size, DEVICE)


@pytest.mark.parametrize(("case", "size", "name", "which"), list(trials()))
def test_op(benchmark, case, size, name, which):
    trial = Trial(arena(case, size), name, arena(case, size).contenders[name](), which)
    benchmark.group = f"{case} {trial.record['size']} {which}"
    benchmark.extra_info.update(trial.record)
    benchmark.pedantic(trial, rounds=trial.rounds(0.4 if name == OURS else 0.1))

"""Time turbkern's ops against their peers, after checking that all compute the same thing."""

import argparse
import ast
import dataclasses
import functools
import inspect
import json
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from turbkern.bench import machine, table
from turbkern.bench.cases import CASES, Case, draw
from turbkern.bench.peers import NAMES, OURS, Function
from turbkern.bench.trial import PASSES, Arena, MismatchError, Trial, passes


def _size(text: str) -> tuple[int, int]:
    height, _, width = text.partition("x")
    if not (height.isdigit() and width.isdigit() and min(int(height), int(width)) > 1):
        raise argparse.ArgumentTypeError(f"expected HxW, each at least 2, such as 256x256; got {text!r}")
    return int(height), int(width)


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m turbkern.bench", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    add("--random", type=int, default=0, metavar="COUNT", help="draw so many shapes of warp and basis_conv")
    add("--seed", type=int, default=0, help="of those draws")
    add("--size", nargs="+", type=_size, metavar="HxW", help="default: 64x64 to 1080x1920")
    add("--set", nargs="+", type=_setting, default=[], metavar="NAME=VALUE", help="change a case, as in taps=21")
    add("--peers", nargs="*", choices=NAMES, default=NAMES, metavar="PEER", help=f"none or any of {', '.join(NAMES)}")
    add("--rival", metavar="MODULE:FUNCTION", help="your function, which is called with the op's keyword arguments")
    add("--pass", dest="passes", nargs="+", choices=PASSES, default=PASSES)
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--seconds", type=float, default=0.3, help="time to spend on each measurement (default: 0.3)")
    add("--profile", type=Path, metavar="TRACE", help="run one case and size under torch.profiler, and write its trace")
    add("--json", type=Path, metavar="FILE", help="write every measurement")
    return parser


def _cases(args: argparse.Namespace) -> Iterator[Case]:
    yield from draw(args.random, args.seed)
    for name in args.cases or (() if args.random else CASES):
        if name not in CASES:
            raise ValueError(f"CASE must be one of {', '.join(CASES)}, got {name!r}")
        case, settings = CASES[name], dict(args.set)
        known = list(inspect.signature(case.make).parameters)[1:]
        if unknown := settings.keys() - set(known):
            raise ValueError(f"{name} has no setting {unknown.pop()}; it has {', '.join(known)}")
        yield dataclasses.replace(case, settings=case.settings | settings, sizes=tuple(args.size or case.sizes))


def _trials(arena: Arena, args: argparse.Namespace, rival: Function | None) -> Iterator[Trial]:
    makers = {name: make for name, make in arena.contenders.items() if name in (OURS, *args.peers)}
    if rival:
        makers[args.rival] = lambda: functools.partial(arena.problem.call, rival)
    for name, make in makers.items():
        try:
            function = make()
            yield from (
                Trial(arena, name, function, which) for which in args.passes if which in passes(arena.problem, name)
            )
        except (RuntimeError, ImportError, MismatchError) as error:
            if name in (OURS, args.rival):
                raise
            print(f"{name} is left out of {arena.case.name}: {str(error).splitlines()[0]}", file=sys.stderr)


def _profile(arena: Arena, which: str, trace: Path) -> None:
    trial = Trial(arena, OURS, arena.problem.ours, which if which in passes(arena.problem, OURS) else PASSES[0])
    with torch.profiler.profile(record_shapes=True) as profiler:
        for _ in range(10):
            machine.seconds(trial.eager, arena.device)
    order = "self_cpu_time_total" if arena.device.type == "cpu" else "self_device_time_total"
    print(profiler.key_averages().table(sort_by=order, row_limit=15))
    profiler.export_chrome_trace(str(trace))


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    try:
        device = torch.device(args.device)
        work = [(case, size) for case in _cases(args) for size in case.sizes]
        rival = pkgutil.resolve_name(args.rival) if args.rival else None
        if args.profile and len(work) != 1:
            raise ValueError("--profile takes one CASE and one --size")
        if rival and len({case.make for case, _ in work}) != 1:
            raise ValueError("--rival takes the cases of one op; name them")
        for path in filter(None, (args.json, args.profile)):
            path.touch()
    except (ValueError, RuntimeError, ImportError, AttributeError, OSError) as error:
        parser.error(str(error))
    machine.keep_freed_memory()
    if args.profile:
        return _profile(Arena(*work[0], device), args.passes[-1], args.profile)

    results: list[table.Result] = []
    for case, size in work:
        print(f"{case.name} {size[0]}x{size[1]}", file=sys.stderr)
        try:
            for trial in _trials(Arena(case, size, device), args, rival):
                results.append({"stats": trial.stats(args.seconds), "extra_info": trial.record})
        except ValueError as error:
            sys.exit(str(error))
        if args.json:  # after each case, so that an interrupted run keeps its results
            args.json.write_text(json.dumps({"benchmarks": results}))
    print(table.describe(results))
    for which in args.passes:
        print(f"\n{which}\n\n{table.markdown(results, which)}")


if __name__ == "__main__":
    main()

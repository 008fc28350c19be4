"""Results as a Markdown table. They are laid out as pytest-benchmark's JSON is, wherever they come from."""

from collections import defaultdict
from typing import Any

from turbkern.bench.peers import OURS

Result = dict[str, Any]  # {"stats": {"median": ..., "iqr": ...}, "extra_info": Trial.record}


def by_row(results: list[Result], which: str) -> dict[tuple[str, str], dict[str, Result]]:
    """One pass's results: (case, size), then contender. A later result replaces an earlier one."""
    rows: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    for result in results:
        info = result["extra_info"]
        if info.get("pass") == which:
            rows[info["case"], info["size"]][info["contender"]] = result
    cases = [case for case, _ in rows]
    return dict(sorted(rows.items(), key=lambda row: cases.index(row[0][0])))


def median(result: Result) -> float:
    return float(result["stats"]["median"])


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _megabytes(result: Result) -> str:
    peak = result["extra_info"]["peak_bytes"]
    return "-" if peak is None else f"{peak / 1e6:.0f}"


def describe(results: list[Result]) -> str:
    machine = results[0]["extra_info"]["machine"]
    return (
        "{device}, {threads} threads, torch {torch}, {compiler}; back ends {names}. "
        "Measured ceilings: {gflops} GFLOP/s and {gigabytes_per_second} GB/s."
    ).format(names=", ".join(dict.fromkeys(machine["backends"].values())), **machine)


def markdown(results: list[Result], which: str) -> str:
    lines = [
        "| case | size | ms ± IQR | error | peak MB | of roofline | each peer's time over ours | best peer's MB |",
        "|---|---|--:|--:|--:|--:|---|--:|",
    ]
    for (case, size), row in by_row(results, which).items():
        if OURS not in row:
            continue
        ours = row.pop(OURS)
        peers = sorted(row, key=lambda name: median(row[name]))
        cells = [
            case,
            size,
            f"{_figure(1e3 * median(ours))} ± {ours['stats']['iqr'] / median(ours):.0%}",
            f"{ours['extra_info']['error']:.0e}",
            _megabytes(ours),
            f"{ours['extra_info']['roofline_seconds'] / median(ours):.0%}",
            ", ".join(f"{name} {_figure(median(row[name]) / median(ours))}" for name in peers) or "-",
            _megabytes(row[peers[0]]) if peers else "-",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)

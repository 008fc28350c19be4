"""Turn benchmark results into the table and the plot in docs/kernels.md.

python benchmarks/ops/report.py RESULTS.json
"""

import argparse
import json
import re
from pathlib import Path

import matplotlib.pyplot as plt

from turbkern.bench import table
from turbkern.bench.peers import OURS

PAGE = Path(__file__).parents[2] / "docs" / "kernels.md"
PASS = "forward+backward"


def plot(results: list[table.Result], path: Path) -> None:
    """Time against size, a panel for each case that has several sizes."""
    curves: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for (case, size), row in table.by_row(results, PASS).items():
        height, width = map(int, size.split("x"))
        for name, result in row.items():
            curves.setdefault(case, {}).setdefault(name, []).append((height * width / 1e6, 1e3 * table.median(result)))
    curves = {case: lines for case, lines in curves.items() if len(lines[OURS]) > 1}
    peers = sorted({name for lines in curves.values() for name in lines} - {OURS})
    figure, axes = plt.subplots(-(-len(curves) // 3), 3, figsize=(11, 6.5), layout="constrained", squeeze=False)
    handles = {}
    for panel, (case, lines) in zip(axes.flat, curves.items(), strict=False):
        for name, points in lines.items():
            style = {"color": "black", "linewidth": 2.5} if name == OURS else {"color": f"C{peers.index(name)}"}
            panel.loglog(*zip(*sorted(points), strict=True), ".-", label=name, **style)
        panel.set(title=case, xlabel="megapixels", ylabel=f"ms, {PASS}")
        handles |= {line.get_label(): line for line in panel.get_lines()}
    figure.legend(handles=list(handles.values()), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="JSON from `make bench` or `python -m turbkern.bench`")
    parser.add_argument("--page", type=Path, default=PAGE, help="the text between its two results markers is replaced")
    args = parser.parse_args()
    results = [result for path in args.results for result in json.loads(path.read_text())["benchmarks"]]
    results = [result for result in results if "pass" in result["extra_info"]]
    if not results:
        parser.error("these files hold no results of the ops")
    picture = args.page.with_suffix(".png")
    plot(results, picture)
    text = "\n\n".join(
        [
            table.describe(results),
            f"![Time against image size]({picture.name})",
            f"### Forward and backward\n\n{table.markdown(results, PASS)}",
            f"### Forward\n\n{table.markdown(results, 'forward')}",
        ]
    )
    block = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)
    args.page.write_text(block.sub(lambda _: text + "\n", args.page.read_text()))


if __name__ == "__main__":
    main()

"""How far a job has got, and how long it still needs."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn

from turbulence.cli.text import say

LINES_IN_A_LOG = 10


@contextmanager
def show_progress(plan: str | None = None) -> Iterator[Callable[[str, float], None]]:
    """A callback that takes a stage's name and the fraction of the whole job that is done.

    A terminal gets a bar. A log or a pipe gets a line for each tenth of the job. Nothing is shown before the first
    call, so the `plan` of a job that is refused is never announced.
    """
    bar = Progress(
        TextColumn("{task.description:12}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(compact=True),
        TextColumn("left"),
        speed_estimate_period=120,  # seconds; spans the steps of the slowest stage
        transient=True,
        console=Console(),
    )
    task = bar.add_task("starting", total=1)
    draws = bar.console.is_interactive and "RANK" not in os.environ  # under torchrun, bars would cover one another
    logged = -1

    def update(stage: str, fraction: float) -> None:
        nonlocal plan, logged
        if plan:
            say(plan)
            plan = None
        bar.update(task, description=stage, completed=fraction)
        if draws:
            bar.start()  # once started, it stays so
        elif (part := math.floor(fraction * LINES_IN_A_LOG)) > logged:
            logged = part
            say(_log_line(bar.tasks[0]))

    try:
        yield update
    finally:
        if draws:
            bar.stop()


def _log_line(task: Task) -> str:
    left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
    return f"{task.percentage:4.0f}% {task.description}{left}"

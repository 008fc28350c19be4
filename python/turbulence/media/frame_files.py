"""Which of some picture files are a clip's frames, and in what order."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from turbulence.errors import InputError
from turbulence.media.formats import FITS_SUFFIXES, stem_of, suffix_of
from turbulence.media.reading import Damaged

_NUMBER = re.compile(r"((?:(?<![^_=/])-)?\d+(?:\.\d+)*)")  # a hyphen after a word or a number is no minus
_WORD = re.compile(_NUMBER.pattern + r"|([^\W\d_]+)")
_FIDELITY = {".jpg": -2, ".jpeg": -2, ".webp": -1} | dict.fromkeys(FITS_SUFFIXES, 1)  # FITS also has its header
_SMALLEST_COPY = 1 / 64  # of a frame's area; a smaller one is no better for being deeper
_Words = tuple[str, ...]


class _Series(NamedTuple):
    """Files whose names differ only in their numbers. Those that are like no other have an empty pattern."""

    pattern: _Words
    suffix: str


def choose_frames(paths: Sequence[Path], probe: Callable[[Path], np.ndarray], of_folder: bool) -> list[Path]:
    """The longest series, or its best copy, and those that continue it. `probe` gives a frame's shape and dtype."""
    words = {path: tuple(a or b for a, b in _WORD.findall(stem_of(path).casefold())) for path in paths}
    counts = Counter(map(_pattern, set(words.values())))
    numbered = {name for name in words.values() if counts[_pattern(name)] > 1}
    series: dict[_Series, list[Path]] = defaultdict(list)
    for path in in_order(paths):
        series[_Series(_pattern(words[path]) * (words[path] in numbered), suffix_of(path))].append(path)
    if len(series) == 1:
        return next(iter(series.values()))

    @cache
    def form(key: _Series) -> tuple[int, int, tuple[int, ...]]:
        """Depth, area and shape."""
        for path in series[key][:3]:
            try:
                frame = probe(path)
            except InputError as error:
                if isinstance(error, Damaged) or key.suffix == ".npy":  # an array may be a pose or a flow
                    continue
                raise
            return frame.itemsize, frame.shape[0] * frame.shape[1], frame.shape
        return 0, 0, ()

    def quality(key: _Series) -> tuple[int, ...]:
        return *form(key)[:2], _FIDELITY.get(key.suffix, 0), len(series[key]), -len(key.pattern)

    def yields(key: _Series, other: _Series) -> bool:
        """As a thumbnail, a preview or a sidecar does, however deep or large it is."""
        area, whole = form(key)[1], form(other)[1]
        adds_words = len(key.pattern) > len(other.pattern) > 0 and whole > 0
        lesser = (
            area < whole or key.suffix == ".npy" or _FIDELITY.get(key.suffix, 0) < 0 <= _FIDELITY.get(other.suffix, 0)
        )
        return area < _SMALLEST_COPY * whole or (adds_words and lesser)

    shown = {key: {_original(words[path], numbered) for path in files} for key, files in series.items()}
    most = max(map(len, series.values()))
    longest = next(key for key in series if len(series[key]) == most)
    rivals = [
        key
        for key in series
        if 2 * len(shown[key] & shown[longest]) > len(shown[longest]) or len(series[key]) >= 0.8 * most
    ]
    rivals = [key for key in rivals if key.pattern] or rivals
    main = max(rivals, key=lambda key: (not any(yields(key, other) for other in rivals), *quality(key)))

    def is_burst(key: _Series) -> bool:
        """Cameras name the shots of one second `7`, `7_1` and `7 (1)`, as file managers name copies."""
        if {*key.pattern} != {*main.pattern} or form(key) != form(main):
            return False
        originals = {_original(words[path], numbered): path for path in series[main]}
        pairs = ((path, originals.get(_original(words[path], numbered))) for path in series[key])
        return not any(original and filecmp.cmp(path, original, shallow=False) for path, original in pairs)

    def continues(key: _Series) -> bool:
        if key.pattern == main.pattern:
            return form(key) == form(main)
        if key.suffix != main.suffix:
            return False
        if shown[key] & shown[main]:
            return is_burst(key)
        if key.pattern:
            return form(key) == form(main)
        bare = tuple(word for word in main.pattern if word != "#")  # as in a.png, a (1).png, a (2).png
        return len(series[main]) <= max(len(series[key]), 2) or [words[path] for path in series[key]] == [bare]

    kept = [key for key in series if key == main or continues(key)]
    if of_folder:
        _check_one_take([series[key] for key in kept if key.pattern and key.suffix == main.suffix and main.pattern])
    kept.sort(key=lambda key: _FIDELITY.get(key.suffix, 0))  # so that the best copy of a frame is the last
    return in_order({(path.parent, stem_of(path)): path for key in kept for path in series[key]}.values())


def _pattern(name: _Words) -> _Words:
    return tuple("#" if word[-1].isdecimal() else word for word in name)


def _original(name: _Words, numbered: set[_Words]) -> _Words:
    """The frame that a file shows: `7_thumb`, `preview_7` and `7 (1)` are copies of any `7`."""
    parts = (name[start:stop] for start, stop in combinations(range(len(name) + 1), 2))
    return min((part for part in parts if part in numbered), key=len, default=name)


def _check_one_take(series: list[list[Path]]) -> None:
    series = sorted(series, key=len, reverse=True)
    numbers = [{tuple(_NUMBER.findall(stem_of(path))) for path in files} for files in series]
    for files, own in zip(series[1:], numbers[1:], strict=True):
        if own <= numbers[0]:
            one, other = (each[0].with_name(_NUMBER.sub("*", each[0].name)) for each in (series[0], files))
            raise InputError(
                f"{one} and {other} have the same numbers, so they could be copies or two takes. "
                "Give one of those as the input, or both to join them."
            )


def in_order(paths: Iterable[Path]) -> list[Path]:
    """Natural order, in which times may have decimals and signs.

    >>> [path.stem for path in in_order(map(Path, ["t_0.1.png", "t_1.png", "t_0.05.png", "t_-2.png"]))]
    ['t_-2', 't_0.05', 't_0.1', 't_1']
    """
    parts = {path: _NUMBER.split(str(path.parent / stem_of(path)).casefold()) for path in paths}
    columns = defaultdict(set)
    for name in parts.values():
        for place in range(1, len(name), 2):
            columns[name[0], place].add(name[place])
    values = {column: _values(numbers) for column, numbers in columns.items()}

    def key(path: Path) -> tuple[object, ...]:
        name = parts[path]
        counted = [values[name[0], place][part] if place % 2 else part for place, part in enumerate(name)]
        return counted, str(path)

    return sorted(parts, key=key)


def _values(numbers: set[str]) -> dict[str, list[Decimal]]:
    """A point is a decimal one, unless what follows it counts on as 1.9, 1.10 do."""
    pointed = [number for number in numbers if "." in number]
    tails = [tail for number in pointed if len(tail := number.partition(".")[2]) > 1]
    counts = any(tail.endswith("0") for tail in tails) and not any(tail.startswith("0") for tail in tails)
    counts &= len({len(number.partition(".")[2]) for number in pointed}) > 1  # not -0.50, -0.25
    if counts or any("." in tail for tail in tails) or len(set(map(Decimal, pointed))) < len(pointed):
        return {number: list(map(Decimal, number.lstrip("-").split("."))) for number in numbers}
    hyphens = not pointed and all(number.startswith("-") for number in numbers)
    return {number: [Decimal(number[hyphens:])] for number in numbers}

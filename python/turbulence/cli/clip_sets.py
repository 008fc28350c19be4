"""Finding the same clips in several methods' folders."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from turbulence.errors import InputError
from turbulence.media.formats import CLIP_SUFFIXES, FRAME_SUFFIXES, suffix_of
from turbulence.media.inputs import natural_key
from turbulence.media.reading import reading

PLACEHOLDER = "{clip}"


def pair_clips(paths: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each clip's name -> each path -> the place of that clip. The first path says which clips there are."""
    found = {path: _clips(path) for path in paths}
    lead = found[paths[0]]
    for path, clips in found.items():
        if (clips is None) != (lead is None):
            one, several = (path, paths[0]) if clips is None else (paths[0], path)
            if not Path(one).exists():
                raise InputError(f"{one} does not exist.")
            raise InputError(f"{several} is a set of clips, but {one} is one clip. Give all the paths in one way.")
        if clips is not None and lead is not None and (missing := [name for name in lead if name not in clips]):
            raise InputError(f"{path} lacks the clip {missing[0]}, which {paths[0]} has.")
    if lead is None:
        return {paths[0]: {path: path for path in paths}}
    return {name: {path: clips[name] for path, clips in found.items() if clips} for name in lead}


def _clips(path: str) -> dict[str, str] | None:
    """By name, for a path with the placeholder or a folder of videos and folders. None for one clip."""
    if PLACEHOLDER in path:
        named = _matches(path)
        if not named:
            raise InputError(f"Nothing matches {path}.")
    else:
        named = _members(Path(path))
    clips: dict[str, str] = {}
    for name, place in sorted(named, key=lambda entry: natural_key(entry[0])):
        if clips.setdefault(name, place) != place:
            raise InputError(f"{clips[name]} and {place} are both the clip {name}. Say which, with {PLACEHOLDER}.")
    return clips or None


def _matches(pattern: str) -> list[tuple[str, str]]:
    first, *rest = str(Path(pattern)).split(PLACEHOLDER)
    expression = f"{re.escape(first)}(?P<clip>.+){'(?P=clip)'.join(map(re.escape, rest))}"
    places = glob.glob("*".join(map(glob.escape, [first, *rest])))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not rest[-1]:  # with no suffix to go by, notes and logs would pass for clips
        places = [place for place in places if _is_footage(Path(place))]
    matches = (re.fullmatch(expression, place, re.DOTALL) for place in places)
    return [(match["clip"], match[0]) for match in matches if match]


def _members(folder: Path) -> list[tuple[str, str]]:
    with reading(folder):
        entries = list(filter(_is_footage, folder.iterdir())) if folder.is_dir() else []
    if any(suffix_of(entry) in FRAME_SUFFIXES for entry in entries):
        return []
    return [(entry.name if entry.is_dir() else entry.stem, str(entry)) for entry in entries]


def _is_footage(path: Path) -> bool:
    return not path.name.startswith(".") and (path.is_dir() or suffix_of(path) in FRAME_SUFFIXES | CLIP_SUFFIXES)

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import pytest
import torch

from turbulence import InputError
from turbulence.tiling import work
from turbulence.tiling.work import Work

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Piece:
    values: torch.Tensor


def test_finished_pieces_are_loaded_and_the_rest_computed(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Work(tmp_path, [1], CPU, [Piece]).share({"a": lambda: Piece(torch.ones(2)), "b": interrupt})
    first, second = Work(tmp_path, [1], CPU, [Piece]).share({"a": interrupt, "b": lambda: 7})
    assert (first.values.tolist(), second) == ([1, 1], 7)
    with pytest.raises(InputError, match="damaged"):
        Work(tmp_path, [1], CPU).get("a", interrupt)


def test_work_of_other_frames_or_settings_is_not_reused(tmp_path):
    frames = torch.zeros(40, 50, dtype=torch.uint16)
    changed = frames.clone()
    changed[20, 25] = 1
    identities = [[frames, "fast"], [changed, "fast"], [frames.T, "fast"], [frames, "paper"], [frames.clone(), "fast"]]
    found = [Work(tmp_path, each, CPU).get("a", partial(int, index)) for index, each in enumerate(identities)]
    assert found == [0, 1, 2, 3, 0]


def test_two_workers_compute_each_piece_once_and_at_the_same_time(tmp_path):
    together, computed = threading.Barrier(2, timeout=20), []

    def compute(index):
        together.wait()
        computed.append(index)
        return index

    jobs = {str(index): partial(compute, index) for index in range(4)}
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: Work(tmp_path, [], CPU).share(jobs), range(2)))
    assert results == [sorted(computed)] * 2 == [[0, 1, 2, 3]] * 2


def test_a_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="can't be made"):
        Work(tmp_path / "file", [], CPU)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:2000] + bytes(4) + data[2004:], lambda data: data[:-50], lambda data: b""],
    ids=["changed", "cut", "emptied"],
)
def test_a_damaged_piece_is_never_loaded_and_is_computed_again(tmp_path, damage):
    first = Work(tmp_path, [], CPU)
    first.share({"a": lambda: torch.ones(1000), "b": lambda: 1})
    (path,) = tmp_path.glob("*/a.pt")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        first.load("a")
    again, kept = Work(tmp_path, [], CPU).share({"a": lambda: torch.full((1000,), 2), "b": lambda: 2})
    assert (again.unique().tolist(), kept) == ([2], 1)


def test_a_damaged_piece_is_computed_again_with_what_it_was_made_from(tmp_path):
    def total(pieces):
        whole = pieces.get("whole", lambda: pieces.get("part", lambda: 3) + 4)
        pieces.discard("part")
        return whole

    total(Work(tmp_path, [], CPU))
    next(tmp_path.glob("*/whole.pt")).write_bytes(bytes(100))
    assert total(Work(tmp_path, [], CPU)) == 7


def test_work_of_other_weights_is_not_reused(tmp_path, monkeypatch):
    assert any(work._PACKAGE.rglob("p2s.npz"))
    weights = tmp_path / "package/any/where/network.npz"
    weights.parent.mkdir(parents=True)
    monkeypatch.setattr(work, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(work, "_shipped_data", work._shipped_data.__wrapped__)
    found = []
    for index, content in enumerate([b"old", b"new", b"old"]):
        weights.write_bytes(content)
        found.append(Work(tmp_path / "work", [], CPU).get("a", partial(int, index)))
    assert found == [0, 1, 0]

"""The benchmarks compare like with like. Nothing here asserts a time."""

import json

import pytest
import torch

import turbkern
from turbkern.bench import machine
from turbkern.bench.__main__ import _cases, _parser, main
from turbkern.bench.cases import CASES, Case, basis_conv, draw, warp
from turbkern.bench.trial import REMAP_TOLERANCE, Arena, Trial, passes

from .support import threads

CPU = torch.device("cpu")
QUICK = ["--device", "cpu", "--seconds", "0", "--size", "20x24"]


@pytest.fixture(autouse=True)
def leave_the_machine_alone(monkeypatch):
    monkeypatch.setattr(machine, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(machine, "roofline", lambda device: machine.Roofline(1e9, 1e9))


@pytest.mark.parametrize("name", CASES)
def test_every_eager_peer_agrees_with_the_op(name):
    arena = Arena(CASES[name], (35, 50), CPU)
    eager = {peer: make for peer, make in arena.contenders.items() if peer != "compiled"}
    assert len(eager) > 1
    for peer, make in eager.items():
        error = Trial(arena, peer, make(), passes(arena.problem, peer)[-1]).record["error"]
        assert error < (REMAP_TOLERANCE if peer == "cv2.remap" else 1e-4)


def test_a_drawn_case_is_named_by_the_settings_that_repeat_it():
    cases = list(draw(2, seed=0))
    assert [case.make for case in cases] == [warp, basis_conv]
    for case in cases:
        name, *settings = case.name.split()
        (again,) = _cases(_parser().parse_args([name, "--set", *settings]))
        assert (again.make, again.settings) == (case.make, case.settings)


def test_a_rival_is_measured_and_written_as_json(tmp_path, capsys):
    main(["warp", *QUICK, "--peers", "--rival", "turbkern.reference:warp", "--json", str(tmp_path / "out.json")])
    results = json.loads((tmp_path / "out.json").read_text())["benchmarks"]
    assert [result["extra_info"]["contender"] for result in results] == ["turbkern"] * 2 + [
        "turbkern.reference:warp"
    ] * 2
    assert "| warp | 20x24 |" in capsys.readouterr().out


@pytest.mark.parametrize(
    "rival",
    [
        lambda image, flow, mode: turbkern.warp(image, flow, "bilinear"),
        lambda image, flow, mode: turbkern.warp(image, flow.detach() + 0 * flow, mode),
        lambda image, flow, mode: turbkern.warp(image, flow, mode) * torch.nan,
    ],
    ids=["values", "gradient", "nan"],
)
def test_a_rival_that_computes_something_else_is_refused(rival, monkeypatch):
    monkeypatch.setattr(turbkern, "rival", rival, raising=False)
    with pytest.raises(SystemExit, match="computes something else"):
        main(["warp", *QUICK, "--peers", "--rival", "turbkern:rival"])


def test_profile(tmp_path, capsys):
    main(["gather", *QUICK, "--set", "taps=5", "--profile", str(tmp_path / "trace.json")])
    assert "turbkern::basis_conv_backward" in capsys.readouterr().out
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_an_unknown_setting_lists_the_known_ones(capsys):
    with pytest.raises(SystemExit):
        main(["warp", "--set", "taps=5"])
    assert "warp has no setting taps; it has frames" in capsys.readouterr().err


@pytest.mark.parametrize("spacing", [2, 16])
def test_memory_stays_far_below_one_image_for_each_function(spacing):
    settings = {"functions": 200, "taps": 5, "spacing": spacing}
    arena = Arena(Case("many", basis_conv, settings), (512, 512), CPU)
    image, weights, _ = arena.tensors
    with threads(2):  # Each has scratch memory of its own.
        peak = machine.peak_bytes(lambda: arena.run(arena.problem.ours, arena.tensors, backward=True), CPU)
    if peak is None:
        pytest.skip("this system doesn't report peak memory")
    assert peak - weights.nbytes < 10 * image.nbytes

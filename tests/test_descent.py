from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch

from turbulence import descent
from turbulence.convrt import paper as convrt
from turbulence.descent import Adam, take_steps
from turbulence.priors import Priors, PriorSettings, load_priors
from turbulence.tmfs import paper as tmfs

from .recorded_graph import CaptureError, RecordedGraph

STEPS = 7
SMALL = tmfs.PaperSettings(steps=STEPS, warm_up_steps=STEPS, width=16, waves=32)
STAND_INS = Priors(
    lpips=lambda a, b: (a - b).square(),
    clip=lambda pictures: pictures.mean((2, 3))[:, None, ::2],
    depth=lambda pictures: pictures[:, :1],
    enhancer=lambda pictures: 0.9 * pictures,
)


def still(**changes):
    return lambda frames: tmfs.fit_as_published(frames, replace(SMALL, **changes), 0, lambda share: None)


def video(priors, moving=False):
    def fit(frames):
        motion = 3 * frames[:, :2] if moving else None
        return convrt.fit_as_published(frames, convrt.FieldSettings(STEPS, crop=16), priors, 0, lambda _: None, motion)

    return fit


FITS = {"tmfs": still()} | {name: still(**changes) for name, changes in tmfs.ABLATIONS.items()}
FITS |= {"convrt": video(Priors()), "convrt-motion": video(Priors(), moving=True), "convrt-priors": video(STAND_INS)}
every_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@pytest.fixture
def frames(photo):
    picture = torch.from_numpy(photo).permute(2, 0, 1) / 255
    return torch.stack([picture[:, 40:60, 40 + t : 63 + t] for t in range(3)])


@pytest.fixture
def with_graphs(monkeypatch):
    """Calls a function with the GPU's path through `take_steps`, on recorded graphs."""

    def call(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(descent, "_eagerly", descent._from_graph)
            patch.setattr(descent, "_side_stream", Mock())
            patch.setattr(torch.cuda, "current_stream", Mock())
            patch.setattr(torch.cuda, "device", nullcontext)
            patch.setattr(torch.cuda, "stream", nullcontext)
            patch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
            patch.setattr(torch.cuda, "graph", lambda graph, **_: graph.capture())
            return function(*arguments)

    return call


def test_adam_is_torchs_and_skips_what_has_no_gradient():
    ours, theirs = ([torch.linspace(1, 2, 5).requires_grad_() for _ in range(3)] for _ in range(2))
    adam, rates = Adam((ours[:1], 0.1), (ours[1:], 0.3), eps=1e-8), (0.1, 0.3)
    torchs = torch.optim.Adam([{"params": theirs[:1]}, {"params": theirs[1:]}])
    for pace in torch.tensor([0.2, 1, 0.5]):
        adam.step((ours[0] * ours[1].sin()).sum(), pace)
        for group, rate in zip(torchs.param_groups, rates, strict=True):
            group["lr"] = rate * pace.item()
        torchs.zero_grad()
        (theirs[0] * theirs[1].sin()).sum().backward()
        torchs.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("count", [0, 2, 4, 9])
def test_a_graph_takes_each_step_once_with_no_more_python(with_graphs, count):
    total, rows = torch.zeros(()), torch.arange(1.0, count + 1)
    step = Mock(side_effect=lambda row: 2 * total.add_(row))
    assert with_graphs(lambda: [each.item() for each in take_steps(step, rows)]) == (2 * rows.cumsum(0)).tolist()
    assert step.call_count == min(count, 4)


@pytest.mark.parametrize(
    "step",
    [
        lambda row: row if row.sum() > 0 else -row,
        lambda row: row.tolist(),
        lambda row: row[row > 0],
        lambda row: row.nonzero(),
        lambda row: row[[1, 0]],
        lambda row: row + torch.arange(2),
        lambda row: row + row.new_tensor([1, 2]),
    ],
)
def test_the_recorded_graph_refuses_a_round_trip(with_graphs, step):
    with pytest.raises(CaptureError):
        with_graphs(lambda: list(take_steps(step, torch.ones(5, 2))))


@every_fit
def test_a_replayed_step_gives_the_same_result(with_graphs, frames, fit):
    torch.testing.assert_close(with_graphs(fit, frames), fit(frames), rtol=0, atol=1e-6)


@every_fit
def test_every_step_runs_the_same_ops(monkeypatch, frames, fit):
    def compare(step, *tables):
        yield step(*(table[0] for table in tables))
        outlines = []
        for row in zip(*tables, strict=True):
            with RecordedGraph() as graph:
                step(*row)
            outlines.append(graph.outline())
        assert outlines == [outlines[0]] * STEPS

    monkeypatch.setattr(descent, "_eagerly", spy := Mock(side_effect=compare))
    fit(frames)
    assert spy.called


@pytest.mark.priors
def test_the_real_priors_can_be_replayed(with_graphs, frames, prior_weights):
    fit = video(load_priors(PriorSettings(weights=prior_weights), frames.device))
    torch.testing.assert_close(with_graphs(fit, frames), fit(frames), rtol=0, atol=1e-6)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@every_fit
def test_a_cuda_graph_agrees_with_eager_steps(monkeypatch, frames, fit):
    replayed = fit(frames.cuda())
    monkeypatch.setattr(descent, "_from_graph", descent._eagerly)
    eager = fit(frames.cuda())
    monkeypatch.setattr(descent, "_from_graph", lambda step, *tables: descent._eagerly(step, *(t[:3] for t in tables)))
    # Atomic sums differ from run to run, and Adam magnifies that, so the yardstick is what the replayed steps do.
    assert (replayed - eager).norm() < 0.05 * (fit(frames.cuda()) - eager).norm()

"""Refusals that need none of the priors' libraries."""

import sys

import pytest
import torch

from turbulence import InputError
from turbulence.priors import Priors, PriorSettings, load_lpips, load_priors
from turbulence.priors.sources import SOURCES

CPU = torch.device("cpu")


@pytest.fixture
def libraries(tmp_path, monkeypatch):
    """Puts modules of the libraries' names, which fail as a mismatched torchvision does, ahead of any real ones."""
    for source in SOURCES.values():
        (tmp_path / f"{source.library}.py").write_text("raise RuntimeError('torchvision::nms\\ndoes not exist')")
        monkeypatch.delitem(sys.modules, source.library, raising=False)
    monkeypatch.syspath_prepend(tmp_path)


def test_priors_that_are_off_need_nothing(libraries):
    assert load_priors(PriorSettings(False, False, False, False, weights="nowhere"), CPU) == Priors()


@pytest.mark.parametrize("name", SOURCES)
def test_a_missing_library_says_what_to_install(name, monkeypatch):
    monkeypatch.setitem(sys.modules, SOURCES[name].library, None)
    with pytest.raises(InputError, match=rf"{SOURCES[name].title}.*pip install '\.\[priors\]'"):
        load_priors(PriorSettings(**{other: other == name for other in SOURCES}), CPU)


def test_a_broken_library_is_named_in_one_line(libraries, tmp_path):
    (tmp_path / "lpips").mkdir()
    (tmp_path / "lpips/model.safetensors").touch()
    with pytest.raises(InputError, match=r"lpips does not import .*torchvision::nms does not exist.*Install"):
        load_lpips(tmp_path, CPU)


@pytest.mark.parametrize("given", [True, False])
def test_all_missing_weights_are_named_at_once(libraries, tmp_path, given):
    folder = tmp_path / "weights" if given else None
    with pytest.raises(InputError) as refusal:
        load_priors(PriorSettings(weights=folder), CPU)
    message = str(refusal.value)
    assert "\n" not in message
    assert given or ("--no-enhancer" in message and "--weights FOLDER" in message)
    for name, source in SOURCES.items():
        assert f"{folder or 'FOLDER'}/{name}" in message
        assert (source.repository or "RealESRGAN_x4plus.pth") in message


@pytest.mark.parametrize(("positive", "negative"), [(" ", "blurred"), ("a cat", "A  cat")])
def test_prompts_that_point_nowhere_are_refused(positive, negative):
    with pytest.raises(InputError, match="positive prompt"):
        PriorSettings(positive=positive, negative=negative)

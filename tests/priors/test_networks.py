"""The real loaders on small random networks, against each library's own way of running them."""

import datetime
import os
import shutil

import pytest
import torch
import torch.nn.functional as F

from turbulence import InputError
from turbulence.priors import PriorSettings, PromptPair, load_clip, load_lpips, load_priors
from turbulence.priors.depth import load_depth
from turbulence.priors.enhancer import load_enhancer
from turbulence.priors.sources import SOURCES

pytestmark = pytest.mark.priors

CPU = torch.device("cpu")
PAIR = PromptPair("a sharp image", "a blur image")


@pytest.fixture
def pictures(photo):
    """(2, 3, 32, 32)"""
    return torch.from_numpy(photo[:64, 48:80]).view(2, 32, 32, 3).permute(0, 3, 1, 2) / 255


@pytest.fixture
def copy(prior_weights, tmp_path):
    """A weights folder whose files may be deleted or replaced, but not written to."""
    return shutil.copytree(prior_weights, tmp_path / "weights", copy_function=os.link)


def only(name, folder):
    return PriorSettings(**{other: other == name for other in SOURCES}, weights=folder)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_is_the_librarys(prior_weights, pictures):
    import lpips
    from safetensors.torch import load_file

    theirs = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    trunk = load_file(prior_weights / "lpips/model.safetensors")
    for stage in theirs.net.children():
        stage.load_state_dict({name: trunk[f"features.{name}"] for name in stage.state_dict()})
    ours, others = load_lpips(prior_weights, CPU), pictures.flip(0, 1)
    torch.testing.assert_close(ours(pictures, others), theirs(pictures, others, normalize=True).flatten())
    assert ours(pictures[:, :1], pictures[:, :1].expand(-1, 3, -1, -1)).tolist() == [0, 0]


def test_clip_is_the_librarys(prior_weights, pictures):
    import open_clip
    from PIL import Image

    model, prepare = open_clip.create_model_from_pretrained(f"local-dir:{prior_weights / 'clip'}")
    larger = (F.interpolate(pictures, scale_factor=1.5, mode="bilinear") * 255).round()
    prepared = torch.stack([prepare(Image.fromarray(picture.byte().permute(1, 2, 0).numpy())) for picture in larger])
    texts = model.encode_text(open_clip.tokenize([PAIR.positive, PAIR.negative]), normalize=True)
    expected = model.encode_image(prepared, normalize=True) @ texts.T
    cosines = load_clip(prior_weights, CPU, [PromptPair("a", "b"), PAIR])(larger / 255)
    torch.testing.assert_close(cosines[:, 1], expected, atol=3e-3, rtol=0)  # PIL rounds to 8 bits


def test_depth_is_the_librarys_from_far_to_near(prior_weights, pictures):
    from transformers import DPTForDepthEstimation

    pictures = pictures.repeat(1, 1, 2, 2)
    theirs = DPTForDepthEstimation.from_pretrained(prior_weights / "depth")(2 * pictures - 1).predicted_depth
    depth = load_depth(prior_weights, CPU)
    for ours, raw in zip(depth(pictures), theirs, strict=True):
        torch.testing.assert_close(ours[0], (raw - raw.min()) / (raw.max() - raw.min()), atol=1e-4, rtol=0)
    assert depth(pictures[:, :1, :17, :40]).shape == (2, 1, 17, 40)


def test_the_enhancer_is_the_librarys_at_the_pictures_size(prior_weights, pictures):
    import spandrel

    theirs = spandrel.ModelLoader().load_from_file(prior_weights / "enhancer/RealESRGAN_x4plus.pth").model
    enhancer = load_enhancer(prior_weights, CPU)
    torch.testing.assert_close(enhancer(pictures), F.interpolate(theirs(pictures), (32, 32), mode="area"))
    assert enhancer(pictures[:, :1, :17, :19]).shape == (2, 1, 17, 19)


def test_loading_is_silent_offline_and_leaves_the_generator_alone(prior_weights, pictures, capfd, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    state = torch.get_rng_state()
    with torch.inference_mode():
        priors = load_priors(PriorSettings(weights=prior_weights), CPU)
    assert torch.get_rng_state().equal(state)
    assert capfd.readouterr() == ("", "")
    pictures.requires_grad_()
    for result in (priors.lpips(pictures, pictures.detach().flip(0)), priors.clip(pictures), priors.enhancer(pictures)):
        assert 0 < torch.autograd.grad(result.sum(), pictures)[0].abs().sum() < torch.inf


@pytest.mark.parametrize("name", ["lpips", "clip"])
def test_without_a_folder_the_files_come_from_the_hub(prior_weights, name, monkeypatch):
    served = {(SOURCES[name].repository, file.name): file for file in (prior_weights / name).iterdir()}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *address: served.pop(address))
    assert getattr(load_priors(only(name, None), CPU), name)
    assert not served


def test_a_failed_download_says_where_to_put_the_weights(prior_weights, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"can't load MiDaS.*hf download Intel/dpt-hybrid-midas.*FOLDER/depth"):
        load_priors(only("depth", None), CPU)


@pytest.mark.parametrize("fault", ["absent", "cut short", "a tensor short"])
@pytest.mark.parametrize("name", SOURCES)
def test_faulty_weights_are_refused_and_never_left_random(copy, name, fault):
    from safetensors.torch import load_file, save_file

    (file,) = (file for file in (copy / name).iterdir() if file.suffix != ".json")
    moved = file.rename(copy / file.name)
    if fault == "cut short":
        file.write_bytes(moved.read_bytes()[:2000])
    if fault == "a tensor short":
        tensors = torch.load(moved)["params_ema"] if name == "enhancer" else load_file(moved)
        del tensors[min(key for key in tensors if key.endswith("bias"))]
        (torch.save if name == "enhancer" else save_file)(tensors, file)
    with pytest.raises(InputError, match=rf"^.*{SOURCES[name].title}.*{copy / name}.*$"):
        load_priors(only(name, copy), CPU)


@pytest.mark.parametrize(
    ("name", "file"),
    [("clip", "open_clip_pytorch_model.bin"), ("depth", "pytorch_model.bin"), ("enhancer", "RealESRGAN_x4plus.pth")],
)
def test_a_pickle_may_hold_only_tensors(copy, name, file, monkeypatch):
    from safetensors.torch import load_file

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    (old,) = (file for file in (copy / name).iterdir() if file.suffix != ".json")
    tensors = torch.load(old, weights_only=True) if name == "enhancer" else load_file(old)
    old.rename(copy / old.name)
    torch.save(tensors, copy / name / file)
    assert getattr(load_priors(only(name, copy), CPU), name)
    torch.save(tensors | {"saved": datetime.date(2020, 1, 1)}, copy / name / file)
    with pytest.raises(InputError, match="more than tensors"):
        load_priors(only(name, copy), CPU)


def test_two_enhancers_are_ambiguous(copy):
    (copy / "enhancer/other.pth").touch()
    with pytest.raises(InputError, match=r"one \.pth or \.safetensors file, not 2"):
        load_enhancer(copy, CPU)


def test_a_prompt_is_never_cut_short(prior_weights):
    load_clip(prior_weights, CPU, [PromptPair("sharp " * 74, "soft")])
    with pytest.raises(InputError, match="at most 74 tokens"):
        load_clip(prior_weights, CPU, [PromptPair("sharp " * 75, "soft")])

import json

import cv2
import pytest
import skimage.data
import torch

import turbulence


@pytest.fixture(scope="session")
def photo():
    """(128, 128, 3) uint8. No network here was trained on it."""
    return cv2.resize(skimage.data.astronaut()[:256, 96:352], (128, 128), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="session")
def scene(photo):
    """The same as grey (1, 128, 128) floats."""
    return torch.from_numpy(photo).float().mean(-1)[None] / 255


@pytest.fixture(scope="session")
def turbulent(scene):
    return turbulence.simulate(scene, d_over_r0=2.5, sampling=2, count=16, noise=0.003, device="cpu")


@pytest.fixture(scope="session")
def prior_weights(tmp_path_factory):
    """A weights folder of small random networks, in the real ones' formats. Mark its tests `priors`."""
    open_clip, spandrel, transformers = map(pytest.importorskip, ("open_clip", "spandrel", "transformers"))
    import torchvision
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("weights")
    for name in ("lpips", "clip", "enhancer"):
        (folder / name).mkdir()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        trunk = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
        for layer in trunk:
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)
        save_file(trunk.state_dict(prefix="features."), folder / "lpips/model.safetensors")

        tower = {"layers": 1, "width": 16}
        vision, text = tower | {"image_size": 32, "patch_size": 8, "head_width": 8}, tower | {"heads": 2}
        clip = {"embed_dim": 8, "quick_gelu": True, "vision_cfg": vision, "text_cfg": text}
        (folder / "clip/open_clip_config.json").write_text(json.dumps({"model_cfg": clip}))
        save_file(open_clip.CLIP(**clip).state_dict(), folder / "clip/open_clip_model.safetensors")

        backbone = transformers.BitConfig(
            embedding_size=8,
            hidden_sizes=[8, 16, 32],
            depths=[1, 1, 1],
            num_groups=2,
            layer_type="bottleneck",
            global_padding="same",
            embedding_dynamic_padding=True,
            out_features=["stage1", "stage2", "stage3"],
        )
        hybrid = transformers.DPTConfig(
            is_hybrid=True,
            backbone_config=backbone,
            backbone_featmap_shape=[1, 32, 4, 4],
            image_size=64,
            hidden_size=16,
            intermediate_size=16,
            num_hidden_layers=4,
            num_attention_heads=2,
            backbone_out_indices=[0, 1, 2, 3],
            neck_hidden_sizes=[8, 16, 16, 16],
            fusion_hidden_size=8,
            initializer_range=0.2,
        )
        depth = transformers.DPTForDepthEstimation(hybrid)
        depth.head.head[-2].weight.data.abs_()  # or the last ReLU may leave nothing
        depth.save_pretrained(folder / "depth")

        enhancer = spandrel.architectures.ESRGAN.ESRGAN(num_filters=8, num_blocks=1, scale=4)
        torch.save({"params_ema": enhancer.state_dict()}, folder / "enhancer/RealESRGAN_x4plus.pth")
    return folder

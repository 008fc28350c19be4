"""With no GPU: nothing mixes a device's tensors with the host's."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import turbulence
from turbulence.motion.registration import RegistrationSettings, register
from turbulence.preprocess.frame_selection import SelectionSettings
from turbulence.settings import PRESETS
from turbulence.tmfs.paper import PaperSettings

from .second_device import DEVICE, MixUp, SecondDevice

PAPER = replace(PRESETS["paper"], tmfs=PaperSettings(steps=2, warm_up_steps=2, width=16, waves=32))
POOLED = replace(PRESETS["default"], selection=SelectionSettings(fitted=3, typical=3))
JOBS = {
    "still": lambda frames: turbulence.restore_image(frames, device=DEVICE).image,
    "pooled": lambda frames: turbulence.restore_image(frames, preset=POOLED, device=DEVICE).image,
    "tmfs": lambda frames: turbulence.restore_image(frames, preset=PAPER, device=DEVICE).image,
    "video": lambda frames: turbulence.restore_video(frames, device=DEVICE).frames,
    "convrt": lambda frames: turbulence.restore_video(frames, supervision=frames, steps=2, device=DEVICE).frames,
    "simulate": lambda frames: turbulence.simulate(frames, d_over_r0=2, noise=0.01, wind=(1, 0), device=DEVICE),
}


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


class Launches(TorchDispatchMode):
    """Counts the ops that aren't views."""

    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += not op.is_view
        return op(*args, **(kwargs or {}))


def test_registration_keeps_to_its_budget_however_many_frames_there_are(turbulent):
    def spent(count):
        with SecondDevice() as device:
            frames = turbulent[:count, :, :100, :100].to(DEVICE)
            register(frames, RegistrationSettings())  # fills the caches
            device.waits = 0
            with Launches() as launches:
                register(frames, RegistrationSettings())
        return launches.count, device.waits

    launches, waits = spent(3)
    assert (launches, waits) == spent(9)
    assert launches <= 600  # for 3 scales of 4 steps
    assert waits == 0


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("home", [torch.device("cpu"), DEVICE], ids=["from_the_host", "deterministic_from_the_device"])
def test_a_job_keeps_to_its_device_and_returns_to_the_callers(turbulent, job, home, request):
    if home == DEVICE:
        request.getfixturevalue("deterministic")
    frames = turbulent[:7, :, 40:76, 40:80].repeat(1, 3, 1, 1)
    frames[2, :, 8:20, 8:20] = 1  # something crosses
    with SecondDevice():
        assert JOBS[job](frames.to(home)).device == home


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("restore", "result"), [(turbulence.restore_image, "image"), (turbulence.restore_video, "frames")]
)
def test_a_gpu_gives_the_cpus_pixels(turbulent, restore, result):
    """To a step of 8 bits, rms. The networks may run in less than float32 on either."""
    here, there = (getattr(restore(turbulent, device=device), result) for device in ("cpu", "cuda"))
    assert (here - there).square().mean().sqrt() < 1 / 255


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([there.exp(), torch.ones(3)]),
        lambda there: torch.ones(3)[there.long()],
        lambda there: torch.ones(()).add_(there.sum()),
        lambda there: there.new_zeros(3).numpy(),
        lambda there: torch.nn.Linear(3, 3)(there),
        lambda there: torch.rand(3, generator=torch.Generator(), device=there.device),
        lambda there: there.nanmedian(0),
        lambda there: torch.nn.functional.pad(there[None].requires_grad_(), (1, 1), "reflect"),
    ],
)
@pytest.mark.usefixtures("deterministic")
def test_the_second_device_refuses_what_a_gpu_does(mistake):
    with SecondDevice(), pytest.raises(MixUp):
        mistake(torch.ones(3).to(DEVICE))

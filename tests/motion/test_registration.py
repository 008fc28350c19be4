import pytest
import torch

from turbulence.fusion.stacking import stack_frames
from turbulence.motion.registration import RegistrationSettings, register
from turbulence.motion.shifts import large_shifts
from turbulence.optics.resampling import displace
from turbulence.signal.filters import smooth


def random_tilts(count, rms):
    tilt = smooth(torch.randn(count, 2, 160, 160, generator=torch.Generator().manual_seed(0)), 12)[..., 16:-16, 16:-16]
    tilt = tilt - tilt.mean(0)
    return tilt * rms / tilt.std()


@pytest.mark.parametrize(("rms", "limit"), [(0.3, 0.1), (2, 0.4)])
def test_the_flow_undoes_the_tilt(scene, rms, limit):
    tilt = random_tilts(12, rms)
    flow, nodes = register(displace(scene[None], tilt), RegistrationSettings())
    flow = nodes.spread(flow)
    left = (flow + displace(tilt, flow))[..., 8:-8, 8:-8]
    assert (left - left.mean(0)).square().mean().sqrt() < limit
    assert flow.mean(0).abs().max() < 1e-4


def test_what_left_the_frame_is_not_stacked(scene):
    views = torch.stack([scene[:, 16:112, 16 + shift : 112 + shift] for shift in (-4, -2, 0, 2, 4)])
    stack, _ = stack_frames(views, RegistrationSettings())
    mirrored_in = displace(views, stack.nodes.spread(stack.flow)).mean(0)
    error, unmasked = ((image - views[2]).abs()[..., [0, 1, -2, -1]].mean() for image in (stack.image, mirrored_in))
    assert error < unmasked / 2


def test_the_stack_knows_its_noise(scene):
    frames = scene + 0.02 * torch.randn(16, *scene.shape, generator=torch.Generator().manual_seed(0))
    stack, _ = stack_frames(frames, RegistrationSettings())
    assert stack.noise.median() == pytest.approx(0.02**2 / 16, rel=0.15)


def test_a_drifting_camera_is_followed(scene):
    offsets = torch.tensor([[-15, 9], [-8, 4], [1, 1], [7, -3], [15, -11]])
    views = torch.stack([scene[:, 16 + y : 112 + y, 16 + x : 112 + x] for x, y in offsets.tolist()])
    flow, _ = register(views, RegistrationSettings())
    torch.testing.assert_close(flow.flatten(2).median(2).values, -offsets.float(), atol=0.4, rtol=0)


def test_a_repeating_pattern_is_not_matched_a_period_away(scene):
    wall = scene[:, 40:56, 40:56].repeat(1, 8, 8)
    assert (large_shifts(displace(wall[None], random_tilts(12, 1.5))) == 0).all()


def test_a_lopsided_halo_does_not_move_the_fine_detail(scene):
    turns = torch.arange(8) * torch.pi / 4
    aside = 2.5 * torch.stack([turns.cos(), turns.sin()], 1)[..., None, None].expand(-1, -1, 128, 128)
    frames = scene.lerp(displace(smooth(scene, 2.5)[None], aside), 0.5)
    band, whole = (register(frames, RegistrationSettings(band_steps=steps))[0].std() for steps in (3, 0))
    assert band < whole / 2

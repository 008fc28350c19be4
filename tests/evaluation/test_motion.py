import numpy as np

from turbulence.evaluation.motion import Motion, corners, flow_variation, klt_tracks, motions, without_shimmer


def test_what_a_mover_covers_is_hidden(photo):
    frames = np.stack([photo / np.float32(255)] * 2)
    for frame, left in zip(frames, (40, 48), strict=True):
        frame[40:90, left : left + 40] = photo[70:120, 10:50][::-1] / 255
    (motion,) = motions(frames)
    assert motion.visible[48:82, 82:88].mean() < 0.2
    assert min(motion.visible[:25].mean(), motion.visible[52:78, 50:70].mean()) > 0.9


def test_shimmer_is_averaged_out_but_shake_and_cuts_are_not():
    rng, everywhere = np.random.default_rng(0), np.ones((64, 64), bool)
    shimmer = np.diff(rng.normal(0, 0.3, (10, 64, 64, 2)), axis=0)
    real = np.array([3, -4, 5, -4, 6, -3, 5, -4, 3])[:, None, None, None] * np.ones((64, 64, 2))
    raw = [Motion(flow, everywhere) for flow in real + shimmer]
    raw[8] = Motion(rng.normal(0, 30, (64, 64, 2)), ~everywhere)
    flows = np.array([motion.flow for motion in without_shimmer(raw)])
    assert (flows - real)[:8].std() < shimmer.std() / 2


def test_tracks_follow_a_pan_until_they_leave(pan):
    frames = np.ascontiguousarray(pan[..., 1])
    tracks = klt_tracks(frames, corners(frames[0]))
    inside = (abs(tracks[0] - [58, 40]) < 25).all(1)
    assert inside.sum() > 10
    np.testing.assert_allclose(tracks[-1, inside], tracks[0, inside] - [22, 0], atol=0.3)
    assert np.isnan(tracks[-1, tracks[0, :, 0] < 8]).all()


def test_shimmer_raises_the_flows_variation(pan, shimmering):
    steady, rough = (flow_variation(*np.ascontiguousarray(video[:2, ..., 1])).mean() for video in (pan, shimmering))
    assert rough > 10 * steady

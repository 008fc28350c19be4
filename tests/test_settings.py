from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal

from turbulence import restore_image, restore_video, simulate
from turbulence.convrt.paper import FieldSettings
from turbulence.priors import PriorSettings
from turbulence.settings import PRESETS, choose_convrt

NO_PRIORS = PriorSettings(lpips=False, clip=False, depth=False, enhancer=False)


@pytest.fixture(scope="module")
def clip(photo):
    return simulate(photo[30:62, 40:80], d_over_r0=1.5, count=5)


def test_a_presets_name_decides_nothing(clip):
    paper = replace(PRESETS["paper"], convrt=FieldSettings(steps=2, priors=NO_PRIORS))
    named, renamed = (restore_video(clip, preset=replace(paper, preset=name)) for name in ("paper", "mine"))
    assert_array_equal(named.frames, renamed.frames)
    assert renamed.settings.convrt == paper.convrt
    assert "fit" not in restore_video(clip, preset=replace(PRESETS["fast"], preset="paper")).seconds


def test_the_result_records_only_the_fits_that_ran(clip):
    both = replace(PRESETS["default"], convrt=FieldSettings(steps=1, priors=NO_PRIORS))
    still, video = restore_image(clip, preset=both).settings, restore_video(clip, preset=both).settings
    assert (still.joint, still.convrt, video.joint, video.convrt) == (both.joint, None, None, both.convrt)


def test_options_change_only_their_own_part_of_convrts_settings():
    base = FieldSettings(steps=7, rate=0.1, priors=PriorSettings(depth=False, positive="crisp"))
    chosen = choose_convrt(base, None, {"lpips": False, "clip": None, "depth": None}, "here", None, "hazy")
    assert chosen == replace(base, priors=replace(base.priors, lpips=False, weights="here", negative="hazy"))

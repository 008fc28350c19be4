import json

import pytest
import torch

import turbulence


@pytest.mark.parametrize("restore", ["restore_image", "restore_video"])
def test_torchs_profiler_sees_each_timed_stage(turbulent, restore, tmp_path):
    with torch.profiler.profile() as profiler:
        result = getattr(turbulence, restore)(turbulent[:3, :, 40:72, 40:72], device="cpu")
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    marked = {event["name"] for event in events if event.get("cat") == "user_annotation"}
    assert marked == set(result.seconds)

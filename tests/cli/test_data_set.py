from pathlib import Path

import tifffile

STACK = "--preset fast --sharpen 0 --device cpu"


def test_a_failure_stops_no_other_clip_and_finished_ones_are_skipped(run, frames):
    Path("bad.mp4").write_bytes(b"not a video")
    tifffile.imwrite("stack.tif", frames)
    command = f"restore bad.mp4 in stack.tif -o out/{{stem}}.png --json out/{{stem}}.json {STACK}"

    outcome = run(command)
    assert outcome.status == 2
    assert outcome.err.startswith("turbulence: bad.mp4 failed: ")
    assert outcome.out.splitlines()[-1] == "2 of 3 clips done; 1 failed."
    assert sorted(path.name for path in Path("out").iterdir()) == ["in.json", "in.png", "stack.json", "stack.png"]

    picture = Path("out/in.png").read_bytes()
    Path("out/in.png").write_bytes(b"retouched")
    outcome = run(command.replace("bad.mp4 ", ""))
    assert outcome == (0, "Restoring 2 clips to stills, skipping 2 whose output exists.\n2 of 2 clips done.\n", "")
    assert Path("out/in.png").read_bytes() == b"retouched"

    run(f"{command} --overwrite")
    assert Path("out/in.png").read_bytes() == picture

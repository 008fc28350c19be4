import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from turbulence.media import read_still, write_still

STACK = "--preset fast --sharpen 0 --device cpu"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_failure_stops_no_other_clip_and_finished_ones_are_skipped(run, frames):
    Path("bad.mp4").write_bytes(b"not a video")
    tifffile.imwrite("stack.tif", frames)
    command = f"restore bad.mp4 in stack.tif -o out/{{stem}}.png --json out/{{stem}}.json {STACK}"

    outcome = run(command)
    assert outcome.status == 2
    assert outcome.err.startswith("turbulence: bad.mp4 failed: ")
    assert outcome.out.splitlines()[-2:] == ["Done with stack.tif.", "2 of 3 clips done; 1 failed."]
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["in.json", "in.png", "stack.json", "stack.png"]

    picture = Path("out/in.png").read_bytes()
    Path("out/in.png").write_bytes(b"retouched")
    outcome = run(command.replace("bad.mp4 ", ""))
    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.out.splitlines()[1:] == [
        "Skipped in: out/in.png was made from it, with these options.",
        "Skipped stack.tif: out/stack.png was made from it, with these options.",
        "0 of 2 clips done; 2 skipped.",
    ]
    assert Path("out/in.png").read_bytes() == b"retouched"

    run(f"{command} --overwrite")
    assert Path("out/in.png").read_bytes() == picture


@pytest.mark.parametrize("output", ["out/{stem}.png", "out/{stem}/"])
def test_an_output_of_other_footage_or_options_fails_its_clip_and_stays(run, frames, output):
    def refusal(source, options=""):
        outcome = run(f"restore {source} -o {output} {STACK}{options}")
        assert (outcome.status, contents("out")) == (2, before)
        (line,) = outcome.err.splitlines()
        return line

    np.save("clip.npy", frames)
    assert run(f"restore clip.npy -o {output} {STACK}").status == 0
    before = contents("out")
    assert "was made with another --frames" in refusal("clip.npy", " --frames 1:")
    assert "no out/clip.json that was made with it" in refusal("clip.npy", " --json out/{stem}.json")
    np.save("in/clip.npy", 255 - frames)
    assert "was made from another input: clip.npy" in refusal("in/clip.npy")
    then = Path("clip.npy").stat()
    np.save("clip.npy", frames[::-1])
    os.utime("clip.npy", ns=(then.st_atime_ns, then.st_mtime_ns))
    assert "was made from another input" in refusal("clip.npy")


def test_a_moved_data_set_is_still_skipped_until_a_frame_changes(run, frames):
    line = f"restore {{0}}in -o {{0}}out/{{{{stem}}}}.png --json {{0}}out/{{{{stem}}}}.json {STACK}"
    assert run(line.format("")).status == 0
    for name in ("in", "out"):
        shutil.copytree(name, f"moved/{name}", copy_function=shutil.copy)
    Path("moved/in/notes.txt").write_text("windy")
    assert "Skipped moved/in: " in run(line.format("moved/") + " --work elsewhere").out
    Path("moved/in/9.png").unlink()
    assert "another input" in run(line.format("moved/")).err


def test_an_output_with_no_record_is_skipped_as_unchecked(run, frames):
    Path("in.png").write_bytes(b"older")
    outcome = run(f"restore in -o {{stem}}.png --json {{stem}}.json {STACK}")
    assert (outcome.status, Path("in.png").read_bytes()) == (0, b"older")
    assert "Skipped in, unchecked: in.png exists, with no record of what made it. in.json is not" in outcome.out


def test_the_record_follows_an_output_that_one_clip_replaces(run, frames):
    np.save("other.npy", 255 - frames)
    assert run(f"restore in -o {{stem}}.png {STACK}").status == 0
    assert run(f"restore other.npy -o in.png --overwrite {STACK}").status == 0
    assert "was made from another input: other.npy" in run(f"restore in -o {{stem}}.png {STACK}").err
    assert read_still("in.png").mean() == pytest.approx(255 - frames.mean(), abs=1)


def test_every_input_ends_by_name(run, frames):
    Path("notes.txt").write_text("windy")
    Path("cut.ts").write_bytes(b"G")
    outcome = run(f"restore in/8.png in/9.png notes.txt cut.ts -o out/{{stem}}.png {STACK}")
    assert {"Skipped notes.txt: it is not footage.", "Done with in/8.png, in/9.png."} <= set(outcome.out.splitlines())
    assert (outcome.status, outcome.err.startswith("turbulence: cut.ts failed: ")) == (2, True)


def test_a_mask_is_checked_first_and_counts_by_its_content(run, frames):
    mask = np.zeros(frames.shape[1:3], np.uint8)
    write_still("mask.png", mask[1:])
    outcome = run(f"restore in -o out.png --mask mask.png {STACK}")
    assert (outcome.status, outcome.out) == (2, "")
    assert f"the mask mask.png is {mask.shape[1]} x {len(mask) - 1}, but the frames are" in outcome.err

    command = f"restore in -o out/{{stem}}.png --mask mask.png {STACK}"
    for rows, status in (4, 0), (8, 2):
        mask[:rows, :8] = 255
        write_still("mask.png", mask)
        assert run(command).status == status
    assert np.array_equal(read_still("out/in.png")[:4, :8], frames[len(frames) // 2, :4, :8])


def test_a_mask_is_never_written_over(run, frames):
    write_still("mask.png", mask := np.zeros(frames.shape[1:3], np.uint8))
    outcome = run(f"restore in -o mask.png --mask mask.png --overwrite {STACK}")
    assert (outcome.status, "is one of the inputs" in outcome.err) == (2, True)
    assert np.array_equal(read_still("mask.png"), mask)

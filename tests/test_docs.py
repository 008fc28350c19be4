"""The manual's examples run, its links lead somewhere, and it names every option."""

import doctest
import glob
import re
import shlex
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import turbulence
from turbulence import media
from turbulence.cli import demo, main
from turbulence.cli.app import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(PAGES[page]) if language in languages]


def commands(page):
    """Each one's arguments. Under a launcher, it runs as one process."""
    lines = "".join(blocks(page, "sh", "")).replace("\\\n", " ").splitlines()
    split = (shlex.split(line, comments=True) for line in lines)
    return [" ".join(words[words.index("turbulence") + 1 :]) for words in split if "turbulence" in words]


@pytest.fixture(scope="module")
def footage(tmp_path_factory, photo):
    """A folder with every file that an example reads."""
    folder, scene = tmp_path_factory.mktemp("footage"), photo[24:56, 40:80]
    shaky, clean = turbulence.simulate(scene, d_over_r0=2, count=4, noise=0.005), np.stack([scene] * 4)
    files = {
        "clip.mp4 frames/ clips/a.mp4 scenes/a/ labelled/a/frames/": shaky,
        "truth/ truths/a.mkv turbnet-frames/ turbnet/a/ restored/": clean,
        "ours.mp4 theirs.mp4 ours/a.mkv theirs/a.mkv": clean,
        "scene.png stills/a.png labelled/a/truth.png": scene,
    }
    for names, pictures in files.items():
        for name in names.split():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(".png"):
                media.write_still(folder / name, pictures)
            else:
                with media.open_writer(f"{folder}/{name}", scene) as writer:
                    for frame in pictures:
                        writer.write(frame)
    header = struct.pack("<18x6i136x", 100, 0, 40, 32, 8, len(shaky))  # RGB
    (folder / "moon.ser").write_bytes(header + shaky.tobytes())
    return folder


@pytest.fixture
def _beside_the_footage(footage, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(footage, tmp_path / "footage"))


@pytest.mark.usefixtures("_beside_the_footage")
@pytest.mark.parametrize("line", sorted({line for page in PAGES for line in commands(page)}))
def test_command(line, monkeypatch, capsys):
    monkeypatch.setattr(demo, "PICTURE", Path("scene.png"))
    monkeypatch.setitem(sys.modules, "lpips", None)
    words = re.sub(r"--roi \S+", "--roi 4,4,32,24", line).split()  # the manual's regions are of full HD
    status = main([path for word in words for path in (glob.glob(word) if "*" in word else [word])])  # noqa: PTH207
    complaint = capsys.readouterr().err
    if "--preset paper" in line:  # as far as it goes without downloads
        assert complaint.startswith("turbulence: no library for LPIPS")
    else:
        assert (status, complaint) == (0, "")


@pytest.mark.usefixtures("_beside_the_footage")
@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_python(page):
    """A page's blocks share their names."""
    if page == "docs/deepinv.md":
        pytest.importorskip("deepinv")
    names = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        if code.startswith(">>>"):
            examples = doctest.DocTestParser().get_doctest(code, names, page, page, 0)
            assert not doctest.DocTestRunner(verbose=False).run(examples, clear_globs=False).failed
            names = examples.globs
        else:
            exec(compile(code, page, "exec"), names)


def anchors(page):
    """As GitHub names them."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", PAGES[page]), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", PAGES[page])):
        target = ((ROOT / page).parent / file).resolve() if file else ROOT / page
        assert target.exists()
        assert not anchor or anchor in anchors(target.relative_to(ROOT).as_posix()), f"{file}#{anchor}"
    assert page == "README.md" or f"]({page})" in PAGES["README.md"]


@pytest.mark.parametrize(
    ("command", "page"), [("restore", "command-line"), ("simulate", "simulator"), ("evaluate", "evaluation")]
)
def test_every_option_is_on_its_page(command, page):
    """The simulator's page names its settings as Python does."""
    text = PAGES[f"docs/{page}.md"].replace("_", "-")
    named = set(re.findall(r"(?:--|`(?!-))(?:no-)?([\w-]+)", text))
    parameters = typer.main.get_command(app).commands[command].params
    assert {flag[2:] for each in parameters for flag in each.opts if flag.startswith("--")} - named == set()

import subprocess
import sys

import turbulence


def test_every_public_name_is_there_to_complete():
    assert all(hasattr(turbulence, name) for name in dir(turbulence))
    assert {"restore_image", "media"} <= set(dir(turbulence))


def test_files_can_be_read_and_written_after_a_bare_import(tmp_path):
    code = """
import numpy, turbulence
turbulence.media.write_still("a.png", numpy.full((4, 4), 7, "uint8"))
print(turbulence.media.read_still("a.png").mean())
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "7.0\n"

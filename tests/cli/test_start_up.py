import subprocess
import sys

SCRIPT = """
import sys
from turbulence.cli import main
print(main(), *sys.modules)
"""


def test_a_still_loads_no_slow_library_that_it_can_do_without(frames):
    arguments = "restore", "in", "-o", "out.png", "--device", "cpu"
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, *arguments], text=True)
    status, *modules = printed.splitlines()[-1].split()
    assert status == "0"
    assert not {"matplotlib", "scipy", "sympy", "torch._dynamo", "triton"} & set(modules)

import doctest
from pathlib import Path


def test_the_examples_run():
    failed, attempted = doctest.testfile(str(Path(__file__).parents[2] / "docs/simulator.md"), module_relative=False)
    assert attempted > 0 == failed

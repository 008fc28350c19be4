import doctest

from .support import ROOT


def test_the_examples_of_the_ops_page_run():
    results = doctest.testfile(str(ROOT / "docs" / "ops.md"), module_relative=False, encoding="utf-8")
    assert results.attempted > 0
    assert results.failed == 0

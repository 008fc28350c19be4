"""Benchmarks of the ops against their peers. Run `python -m turbkern.bench --help`."""

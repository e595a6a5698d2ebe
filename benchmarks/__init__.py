"""Timings beside peers. Run `python -m benchmarks`, or name some of its sections."""

"""The parts of `python -m benchmarks`. Each has a `rows` function."""

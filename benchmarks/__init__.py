"""Measurements, run from the top of a clone. docs/measurements.md has the commands and results."""

"""Classify pictures and videos, and locate the evidence, from class labels alone."""

__version__ = "0.1.0"

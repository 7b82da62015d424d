"""The scikit-learn face: the same functions that the pipeline calls, on arrays in memory."""

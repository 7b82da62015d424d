"""A run's results as one HTML page, which has no script and loads nothing."""

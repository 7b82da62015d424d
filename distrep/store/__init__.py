"""A run's results on disk or at a URL: immutable Zarr groups, and the records that commit them."""

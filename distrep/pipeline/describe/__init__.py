"""From items to their descriptors: one module for each kind of input."""

"""From an item's descriptors to its code."""

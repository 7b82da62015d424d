"""Choosing anchors, and finding the ones near a descriptor."""

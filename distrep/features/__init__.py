"""Local descriptors: pixels in, arrays out."""

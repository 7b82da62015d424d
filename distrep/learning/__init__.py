"""The classifiers: arrays in, arrays out."""

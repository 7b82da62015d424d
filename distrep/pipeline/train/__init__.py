"""The train stage, for each of the two classifiers."""

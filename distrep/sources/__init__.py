"""Finding items in folders, manifests and annotations, and decoding their files."""

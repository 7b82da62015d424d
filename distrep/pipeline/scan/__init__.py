"""Finding events in untrimmed video."""

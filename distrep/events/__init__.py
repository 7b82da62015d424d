"""Finding events in untrimmed video: arrays in and arrays out."""

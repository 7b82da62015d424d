"""The stages of a job, as functions of a store, some partitions and the settings."""

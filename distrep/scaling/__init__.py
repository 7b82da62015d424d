"""What a job costs: estimated from a few items, or measured at several sizes and projected."""

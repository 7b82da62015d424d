from small_run import small, store  # noqa: F401

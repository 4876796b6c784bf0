"""The time and memory of `posable eval`."""

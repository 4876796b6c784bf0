"""The papers' experiments: one module for each `posable eval` command, and the measures that they share."""

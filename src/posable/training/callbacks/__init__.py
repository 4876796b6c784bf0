"""Listeners to training events: terminal progress, model snapshots, the metrics log, the report and health checks."""

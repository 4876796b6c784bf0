"""Training: one trainer, the recipes that run on it, and the callbacks through which it reports."""

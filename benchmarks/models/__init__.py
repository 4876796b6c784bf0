"""The quality and disentanglement of trained models."""

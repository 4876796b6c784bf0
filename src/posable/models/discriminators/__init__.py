"""The discriminators that the training recipes use."""

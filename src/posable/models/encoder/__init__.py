"""ReStyle encoders: our compact one, and the published ones."""

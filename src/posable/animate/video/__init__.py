"""Making one edit on every frame of a video."""

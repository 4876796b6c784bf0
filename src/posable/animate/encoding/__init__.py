"""Writing frames to a file as they are drawn, so that memory does not grow with their number."""

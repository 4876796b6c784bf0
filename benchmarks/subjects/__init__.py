"""Finding subjects and their masks."""

"""Making one saved edit on many files."""

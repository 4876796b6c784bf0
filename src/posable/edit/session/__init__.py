"""Sessions: the history of edits, and the files that store it."""

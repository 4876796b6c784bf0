"""Reading, collecting and augmenting the user's pictures."""

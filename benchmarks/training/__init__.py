"""Training's speed and memory, and the papers' experiments."""

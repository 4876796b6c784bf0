"""Finding subjects and their masks, in training sets and photos alike."""

"""Finds the subject that a set of pictures has in common, and crops each picture to it."""

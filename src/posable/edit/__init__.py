"""Posing a generated picture. Knows the generator interface and no architecture."""

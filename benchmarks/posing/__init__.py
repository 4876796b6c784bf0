"""Drags and rotations."""

"""Editing real photos."""

"""Measures that see only pixels and import nothing from posable, so that it never grades itself."""

"""The generator families."""

"""Animations: the timeline, following footage, and encoding frames."""

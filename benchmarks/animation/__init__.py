"""Animations, driving and video."""

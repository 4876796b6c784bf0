"""Dragging: the gesture, its constraints, and the solver that finds a latent which meets them."""

"""How a generator moves, and the solver that poses it. docs/posing.md explains the method."""

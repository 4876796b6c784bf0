"""The generator of Lee et al., *Linearly Controllable GAN*, ECCV 2024."""

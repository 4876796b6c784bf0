"""The stage that trains a latent transformer (Endo, 2022) for a finished generator.

In the `quick` preset, a step perturbs one latent several times, at a random psi, into a replay buffer. A large
generator's pictures are sketched, unless RAFT labels them. Each example is a random sum of one latent's pairs, at 1 to
32 points, and is scaled as a drag is, so beta is 1 / sigma_f. Most of the loss weighs each error by how much it changes
the picture, as the pose space measured.
"""

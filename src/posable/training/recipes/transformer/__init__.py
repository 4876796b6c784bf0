"""The stage that trains a latent transformer (Endo, 2022) for a finished generator."""

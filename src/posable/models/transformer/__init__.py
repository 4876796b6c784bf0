"""Endo, *User-Controllable Latent Transformer for StyleGAN Image Layout Editing*, 2022."""

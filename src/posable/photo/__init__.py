"""Photos: finding the crop, inverting it into a latent, and compositing an edit back into the photo."""

"""The default recipe: a reconstruction warm start, then a projected discriminator on frozen ResNet features."""

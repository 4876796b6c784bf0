"""The recipe of the LC-GAN paper: adversarial training from scratch, with no pretrained network."""

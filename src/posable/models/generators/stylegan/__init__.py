"""StyleGAN2 (Karras et al., CVPR 2020), StyleGAN3 (Karras et al., NeurIPS 2021) and MobileStyleGAN."""

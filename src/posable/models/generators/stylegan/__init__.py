"""StyleGAN2 (Karras et al., CVPR 2020) and StyleGAN3 (Karras et al., NeurIPS 2021)."""

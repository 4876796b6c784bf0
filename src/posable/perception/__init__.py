"""Pretrained networks and optical flow behind small interfaces, and the reconstruction loss that is built on them."""

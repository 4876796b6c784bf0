"""The finetune recipe, which adapts a trained StyleGAN2 or MobileStyleGAN to other pictures."""

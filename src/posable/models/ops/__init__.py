"""Fast operations, each beside the plain reference that it is tested against.

`core.reference.reference_operations()` switches to the references, as `torch.export` does by itself. MobileStyleGAN
needs that for second derivatives, because on a CPU it computes its large feature maps a band of rows at a time.
"""

"""Users' pictures: reading, collecting and augmenting them."""

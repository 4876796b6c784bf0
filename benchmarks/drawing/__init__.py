"""The speed of one picture, beside other programs."""

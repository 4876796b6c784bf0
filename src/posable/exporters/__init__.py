"""Writing models in formats that run without posable."""

"""What is measured once for each generator: its cost, its motion, its slider directions and its quick previews."""

"""Other people's methods, as baselines for ours."""

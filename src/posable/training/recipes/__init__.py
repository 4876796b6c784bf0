"""Ways of training, one folder each. `spec` says what a recipe declares, and `registry` is where one is added."""

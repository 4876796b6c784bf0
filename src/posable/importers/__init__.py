"""Other projects' model files, read as data. Nothing in a file is ever executed or imported."""

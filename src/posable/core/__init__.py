"""The generator interface, the model file, devices and errors."""

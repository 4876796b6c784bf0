"""Goes once posable/__init__.py names training.api."""

from posable.training.api import train_encoder as train_encoder

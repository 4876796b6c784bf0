"""Goes once tests/models no longer imports it."""

from posable.training.recipes.registry import all_presets
from posable.training.recipes.transformer import spec

PRESETS = all_presets()
TRANSFORMER_PRESETS = spec.PRESETS

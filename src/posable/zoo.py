"""The models that come with the package. A released one is never changed or removed, as saved work may need it."""

from pathlib import Path

_FOLDER = Path(__file__).with_name("bundled")

# By NAME@VERSION, with each name's newest version last. Each file's card holds its licence and credit.
BUNDLED_MODELS = {"cats@1": _FOLDER / "cats.safetensors", "cats@2": _FOLDER / "cats-2.safetensors"}
DEFAULT_MODEL = BUNDLED_MODELS["cats@2"]

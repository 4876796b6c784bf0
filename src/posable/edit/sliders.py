"""Reading and setting the sliders of an edit. The directions themselves are found in analysis/."""

from collections.abc import Sequence

from posable.analysis.sliders import Slider, SliderBank
from posable.core.errors import PosableError
from posable.edit.masks import Mask
from posable.edit.state import Edit, Scope, SliderValues

MAX_VALUE = 10.0
_SWEEP = 2.5  # standard deviations to each side


def find_slider(sliders: Sequence[Slider], name: str) -> Slider:
    """Return the slider that has this name or, failing that, this title."""
    found = [each for each in sliders if each.name == name] or [each for each in sliders if each.title == name]
    if not found:
        raise PosableError(f"There is no slider named {name!r}. See editor.sliders.")
    if len(found) > 1:
        raise PosableError(f"Several sliders are titled {name!r}. Use a name: {', '.join(s.name for s in found)}.")
    return found[0]


def unmasked_values(bank: SliderBank, edit: Edit) -> SliderValues:
    """Return every slider's value for the edit beneath its layers."""
    return {key: edit.slider_values.get(key, value) for key, value in bank.values_of(edit.seeded).items()}


def shown_values(bank: SliderBank, edit: Edit, mask: Mask | None) -> dict[str, float]:
    """Return every slider's value by its name: for the masked part, if there is a mask."""
    offsets = {} if mask is None else edit.layer_for(mask).slider_values
    return {key[1]: value + offsets.get(key, 0) for key, value in unmasked_values(bank, edit).items()}


def with_slider_at(bank: SliderBank, edit: Edit, mask: Mask | None, slider: Slider, value: float) -> Edit:
    """Return the edit after moving one slider to a value."""
    scope = Scope(edit, mask, slider.title)
    key = slider.kind, slider.name
    latent = scope.latent + (value - shown_values(bank, edit, mask)[slider.name]) * bank.direction(slider.name)
    base = 0 if mask is None else unmasked_values(bank, edit)[key]
    return scope.changed(latent, scope.drag_offset, {key: value - base})


def sweep(bank: SliderBank, edit: Edit, mask: Mask | None, slider: Slider) -> list[Edit]:
    """Return the edit at the two ends of a slider's useful range."""
    middle = min(max(shown_values(bank, edit, mask)[slider.name], -1), 1)
    return [with_slider_at(bank, edit, mask, slider, middle + side * _SWEEP) for side in (-1, 1)]

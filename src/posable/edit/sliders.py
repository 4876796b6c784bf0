"""What sliders do to an edit."""

from collections.abc import Sequence

from posable.analysis.sliders import Slider, SliderBank
from posable.core.errors import PosableError
from posable.edit.masks import Mask
from posable.edit.points import checked_number
from posable.edit.state import Edit, Scope, Turns

LIMIT = 10.0
_SWEEP = 2.5


def find(sliders: Sequence[Slider], name: str) -> Slider:
    found = [each for each in sliders if each.name == name] or [each for each in sliders if each.title == name]
    if not found:
        raise PosableError(f"There is no slider named {name!r}. See editor.sliders.")
    if len(found) > 1:
        raise PosableError(f"Several sliders are titled {name!r}. Use a name: {', '.join(s.name for s in found)}.")
    return found[0]


def checked_value(value: object) -> float:
    return checked_number(value, "A slider", -LIMIT, LIMIT)


def values_in(bank: SliderBank, edit: Edit) -> Turns:
    return bank.values_of(edit.seeded) | edit.turned


def shown_values(bank: SliderBank, edit: Edit, mask: Mask | None) -> dict[str, float]:
    offsets = {} if mask is None else edit.layer_for(mask).turned
    return {key[1]: value + offsets.get(key, 0) for key, value in values_in(bank, edit).items()}


def turned(bank: SliderBank, edit: Edit, mask: Mask | None, slider: Slider, value: float) -> Edit:
    scope, key = Scope(edit, mask, slider.title), (slider.kind, slider.name)
    latent = scope.latent + (value - shown_values(bank, edit, mask)[slider.name]) * bank.direction(slider.name)
    base = 0 if mask is None else values_in(bank, edit)[key]
    return scope.changed(latent, scope.pulled, {key: value - base})


def sweep(bank: SliderBank, edit: Edit, mask: Mask | None, slider: Slider) -> list[Edit]:
    """The two ends of what it usefully does here."""
    middle = min(max(shown_values(bank, edit, mask)[slider.name], -1), 1)
    return [turned(bank, edit, mask, slider, middle + side * _SWEEP) for side in (-1, 1)]

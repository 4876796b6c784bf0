"""Reading and setting the sliders of an edit. The directions themselves are found in pose/."""

from collections.abc import Sequence

from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.edit.masks import Mask
from posable.edit.points import checked_number
from posable.edit.state import Edit, Scope, SliderValues, offsets_throughout
from posable.pose.sliders import Slider, SliderBank
from posable.pose.space import pose_space

_MAX_VALUE = 10.0
_LOOK_ENDS = (-4.0, 4.0)  # a look only gets stronger, and tears nothing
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
    offsets = {} if mask is None else edit.slider_offsets(mask)
    return {key[1]: value + offsets.get(key, 0) for key, value in unmasked_values(bank, edit).items()}


def with_slider_at(bank: SliderBank, edit: Edit, mask: Mask | None, slider: Slider, value: float) -> Edit:
    """Return the edit after moving one slider to a value."""
    key = slider.kind, slider.name
    edit = edit.undone_within(mask, lambda layer: layer.without_slider(slider))
    scope = Scope(edit, mask, slider.title)
    unmasked = unmasked_values(bank, edit)[key]
    now = unmasked if mask is None else unmasked + offsets_throughout(edit, mask).get(key, 0)
    stored = value if mask is None else value - unmasked
    pose = slider.moved(scope.pose, value - now)
    return scope.with_field(scope.changed(pose.latent, scope.drag_offset, {key: stored}), pose.field)


def ends_of(generator: Generator, slider: Slider) -> tuple[float, float]:
    """Return the least and the greatest value of a slider at which pictures stay whole."""
    if slider.ends:
        return slider.ends
    return pose_space(generator).range_of(slider.direction[None]) if slider.kind == "geometry" else _LOOK_ENDS


def sweep(
    generator: Generator,
    bank: SliderBank,
    edit: Edit,
    mask: Mask | None,
    slider: Slider,
    between: tuple[float, float] | None = None,
) -> list[Edit]:
    """Return the edit at two values of a slider, which by default are the ends of its useful range."""
    ends = slider.ends if between is None else between
    if ends is None:
        least, greatest = ends_of(generator, slider)
        middle = min(max(shown_values(bank, edit, mask)[slider.name], -1), 1)
        ends = max(middle - _SWEEP, least), min(middle + _SWEEP, greatest)
    return [with_slider_at(bank, edit, mask, slider, checked_value(end)) for end in ends]


def checked_value(value: object) -> float:
    return checked_number(value, "A slider", -_MAX_VALUE, _MAX_VALUE)

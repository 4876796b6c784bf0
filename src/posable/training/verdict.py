"""Says in plain words whether a run has learned what it should, and warns of sets that are too small for that."""

from collections.abc import Mapping, Sequence

from posable.training.callbacks.events import Notice

# Both are fractions of the motion between unrelated samples. Two looks never match exactly, so a sound split gives a
# new look about a half, and no split gives it 1.
_MOST_LOOK_MOTION = 0.8
_LEAST_POSE_MOTION = 0.7
_FEWEST_PICTURES = 100
_UNLEARNED_ERROR = 0.9  # a transformer or an encoder that ignores its input has an error of about 1

_ADVICE = "Train for longer, or use more pictures of one kind of subject, cropped to that subject."


def pose_verdict(metrics: Mapping[str, float]) -> Notice | None:
    """Return what a validation says of the split between pose and look, or None if it did not measure that."""
    if not {"pose_motion", "look_motion"} <= metrics.keys():
        return None
    pose, look = metrics["pose_motion"], metrics["look_motion"]
    figures = f"Of the motion between two unrelated samples, a new pose makes {pose:.0%} and a new look {look:.0%}"
    if pose < _LEAST_POSE_MOTION:
        return Notice(f"This model barely poses. {figures}. {_ADVICE}", is_warning=True)
    if look > _MOST_LOOK_MOTION:
        return Notice(f"A new look does not leave the subject in place. {figures}. {_ADVICE}", is_warning=True)
    return Notice(f"The pose moves the subject, and a new look mostly leaves it in place. {figures}.")


def check_has_learned(warning: str, held_out_errors: Sequence[float], is_last: bool) -> str | None:
    """Return the warning if a network ends its run hardly better than one that ignores its input."""
    return warning if is_last and held_out_errors[-1] >= _UNLEARNED_ERROR else None


def small_set_warning(picture_count: int) -> str | None:
    """Return a warning if there are too few pictures to learn a subject from."""
    if picture_count >= _FEWEST_PICTURES:
        return None
    pictures = "1 picture is" if picture_count == 1 else f"{picture_count} pictures are"
    return f"{pictures} too few to learn from: expect blurred copies that barely pose. Give a few hundred, or a video."

"""Errors that a user can mend."""

from pydantic import ValidationError


class PosableError(Exception):
    """Base of every error that a user can mend. The message names the cause and the way out."""


class AssumptionWarning(UserWarning):
    """A file leaves out something that affects its pictures, and the usual value was taken."""


class PoorFitWarning(UserWarning):
    """The model does not recognise what is in a photo's crop."""


def first_problem(error: ValidationError) -> str:
    """One line out of a validation report."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]

"""The errors that a user can mend, and the warnings that posable gives."""

from pydantic import ValidationError


class PosableError(Exception):
    """This is the base of every error that a user can mend. The message names the cause and the way out."""


class FileInUseError(PosableError):
    """A file cannot be replaced, because another program has it open. Only Windows refuses that."""


class DeviceWarning(UserWarning):
    """A graphics card is present but cannot run this build of PyTorch, so another device was taken."""


class AssumptionWarning(UserWarning):
    """A file leaves out something that affects its pictures, and the usual value was taken."""


class PoorFitWarning(UserWarning):
    """The model does not recognise what is in a photo's crop."""


class OfflineWarning(UserWarning):
    """The network that outlines a photo's subject could not be downloaded, so an oval stands for the subject."""


class OmissionWarning(UserWarning):
    """A result leaves something out, such as a file that was passed over or a measure that needs real pictures."""


def check_text(text: str, name: str) -> None:
    """Refuse text with the surrogates by which Python keeps bytes that are not UTF-8. No file could hold it."""
    if text.encode(errors="replace").decode() != text:
        raise PosableError(f"{name} is not valid UTF-8. Set the terminal to UTF-8, or use plain letters.")


def first_problem(error: ValidationError) -> str:
    """Return the first problem of a validation report, as one line."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]

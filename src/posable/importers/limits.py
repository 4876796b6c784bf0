"""Limits that keep the time and memory of reading a file in proportion to its size."""

MAX_INSTRUCTIONS = 3_000_000  # a full-size training snapshot has under a tenth of this
# What data of the wrong type or shape causes, wherever it is first used.
MISFITS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
# Data is met more than once: as text, as bytes, and as a tensor.
_TIMES_THE_FILE = 6


class UnreadableError(Exception):
    """A file cannot be used. The message goes on from the file's name, as in "... is cut short"."""


class UnzippedError(UnreadableError):
    """A file is the data.pkl of a PyTorch file, whose tensors lay beside it in the zip."""

    def __init__(self) -> None:
        super().__init__("comes from a .pt file that was unzipped. Give the .pt itself, which is read as it is.")


class ReadBudget:
    """A read budget counts the bytes and pickle instructions that reading one file may still use."""

    def __init__(self, file_size: int) -> None:
        self._bytes = _TIMES_THE_FILE * file_size + (1 << 20)
        self._instructions = MAX_INSTRUCTIONS

    def take_bytes(self, count: int) -> None:
        """Count bytes against the budget, before the memory for them is taken."""
        if not 0 <= count <= self._bytes:
            raise damage("it claims more data than it holds")
        self._bytes -= count

    def take_instruction(self) -> None:
        self._instructions -= 1
        if self._instructions < 0:
            raise UnreadableError(f"holds over {MAX_INSTRUCTIONS:,} pickle instructions, far more than any model.")


def damage(cause: str) -> UnreadableError:
    return UnreadableError(f"is cut short or damaged: {cause}. Copy or download it again.")


def unknown_architecture(cause: str) -> UnreadableError:
    return UnreadableError(
        f"holds an unknown architecture: {cause}.\n"
        "posable opens StyleGAN2, StyleGAN3, MobileStyleGAN and LC-GAN generators."
    )

"""The one error that users are expected to meet."""

from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError

# Pillow and NumPy report damaged headers as errors of syntax.
_MALFORMED: tuple[type[Exception], ...] = (
    ValueError, TypeError, IndexError, AttributeError, OverflowError, RecursionError, SyntaxError, TokenError,
)  # fmt: skip


class InputError(ValueError):
    """A file, option or message can't be used. The text names it and the cause."""


@contextmanager
def blame(source: object, *kinds: type[Exception]) -> Iterator[None]:
    """Report what goes wrong while reading `source` as an InputError that names it."""
    malformed = _MALFORMED + kinds
    try:
        yield
    except KeyError as error:
        raise InputError(f"{source}: no entry {error}") from error
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from error
    except malformed as error:
        raise InputError(f"{source}: {error}") from error

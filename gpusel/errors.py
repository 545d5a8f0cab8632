"""Errors whose messages are built from parts, so that each interface can word them in its own terms.

Python says `missing="mean"` where the commands say `--missing mean`:

>>> str(InputError(X, " has NaN. Pass ", Option("missing", "mean"), "."))
'X has NaN. Pass missing="mean".'
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias


@dataclass(frozen=True)
class Name:
    """An argument that a message speaks of, such as `n_regions` or `X`."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Option(Name):
    """An argument that a message tells the user to pass, perhaps with a value."""

    value: str | float | bool | EllipsisType | None = ...

    def __str__(self) -> str:
        shown = "" if self.value is ... else f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f"{self.name}={shown}"


X, Y = Name("X"), Name("y")
Part: TypeAlias = str | Name


class WordedError(Exception):
    """An error whose `args` are the parts of its message: text, and the arguments that it names."""

    def __init__(self, *parts: Part) -> None:
        super().__init__(*parts)

    def worded(self, term: Callable[[Name], str]) -> str:
        """The message, with each argument as `term` writes it."""
        return "".join(term(part) if isinstance(part, Name) else part for part in self.args)

    def __str__(self) -> str:
        return self.worded(str)


class InputError(WordedError, ValueError):
    """A value cannot be used."""


class InputTypeError(WordedError, TypeError):
    """A value is of the wrong type."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into one line that names the file."""
    try:
        yield
    except (ImportError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except InputError as error:
        raise InputError(f"{file}: ", *error.args) from error
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        if isinstance(error, OSError) and error.filename:
            raise type(error)(f"{error.filename}: {error.strerror}") from error
        reason = "".join(c if c.isprintable() else " " for c in str(error))[:1500]
        if type(error) is not ValueError:
            reason = f"it is damaged, cut short or not what its name says ({reason})"
        raise InputError(f"{file}: {reason}") from error

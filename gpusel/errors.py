"""Errors whose messages are built from parts, so that each interface can word them in its own terms.

Python says `missing="mean"` where the commands say `--missing mean`:

>>> str(InputError(X, " has NaN. Pass ", Option("missing", "mean"), "."))
'X has NaN. Pass missing="mean".'
"""

from collections.abc import Callable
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

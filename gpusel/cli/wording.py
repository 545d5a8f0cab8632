"""Error messages in the terms of the command line."""

from gpusel.errors import Name, Option, WordedError

_TERMS = {
    "X": "the matrix",
    "y": "the label column",
    "k": "-k",
    "n_threads": "--threads",
    "batch": "--batch-column",
    "covariates": "--covariate",
    "groups": "--group-column",
    "random_state": "--seed",
}
"""The arguments whose option is not simply their name with dashes."""


def for_the_shell(error: Exception) -> str:
    """The error's message on one line, in which Python's arguments have become options."""
    if not isinstance(error, WordedError):
        return " ".join(str(error).split())
    message = " ".join(error.worded(_option).split())
    return message[:1].upper() + message[1:] if isinstance(error.args[0], Name) else message


def _option(argument: Name) -> str:
    option = _TERMS.get(argument.name, "--" + argument.name.replace("_", "-"))
    if not isinstance(argument, Option) or argument.value is ... or argument.value is True:
        return option
    return f"{option} {'none' if argument.value is None else argument.value}"

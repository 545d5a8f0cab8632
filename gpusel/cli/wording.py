"""Error messages in the terms of the command line."""

import re

_ARGUMENTS = (
    "backend devices direction gene_symbols memory_limit min_samples missing n_components n_regions "
    "normalize omega target_sum use_raw"
)
_OPTIONS = {name: "--" + name.replace("_", "-") for name in _ARGUMENTS.split()}
_OPTIONS |= {"n_threads": "--threads", "k": "-k"}
_NAME = "|".join(_OPTIONS)
_PYTHON = re.compile(
    rf"""(?P<quoted>(?<!\w)'[^']*')
    | (?P<aside>[ ]\(\w+=[^()]*\))
    | (?<![^ (])(?P<keyword>{_NAME})=(?:"(?P<word>\w+)"|True|(?P<number>\d+))?
    | (?:^|(?<=^Unknown[ ])|(?<=[ ])(?=[a-z]+_|omega))(?P<name>{_NAME})(?=[ ,]|\.(?:[ ]|$)|$)
    | (?<![^ ])(?P<matrix>X|y)(?=[ ](?:has|is|looks|must)[ ])""",
    re.VERBOSE,
)


def for_the_shell(message: str) -> str:
    """One line, in which Python's arguments have become options. Quoted names and paths are left alone."""
    return _PYTHON.sub(_reworded, " ".join(message.split()))


def _reworded(match: re.Match[str]) -> str:
    if match["keyword"]:
        return f"{_OPTIONS[match['keyword']]} {match['word'] or match['number'] or ''}".strip()
    if match["name"]:
        return _OPTIONS[match["name"]]
    if match["matrix"]:
        noun = "the matrix" if match["matrix"] == "X" else "the label column"
        return noun if match.start() else noun.capitalize()
    return match["quoted"] or ""

"""Values as people read them, in a terminal or on a page."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def visible(text: object) -> str:
    """Text with its control characters spelt out, so that it cannot steer a terminal or split a line."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def cell_text(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if value is None else visible(value)

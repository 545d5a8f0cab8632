"""The methods that rank every gene for each class, and let the classes take turns to pick."""

from gpusel.methods.markers import by_formula, moderated_t

__all__ = ["by_formula", "moderated_t"]

"""The names, arguments and defaults of the single-purpose extensions that the operators replace, one to a module."""

from shapejit.compat import hyena, linear, qwen_vl, sam3

__all__ = ["hyena", "linear", "qwen_vl", "sam3"]

"""Upstream's utilities, whose re-exports load on first use, and what patches and plugins import from here."""

from pkgutil import extend_path

from openrlhf._lazy import lazy_exports

__path__ = extend_path(__path__, __name__)

_MODULES = {
    "extract_boxed_answer": "math_utils",
    "grade_answer": "math_utils",
    "get_strategy": "utils",
    "get_tokenizer": "utils",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)

"""Kinds of argument. A check's annotations tell `arguments.py` how to read each of its values."""

Position = int
"""A place that counts from 1."""
Verbatim = str
"""Text that keeps the white space at its ends."""
Options = list[str]
"""A list, or text such as `yes/no`, `tea or coffee` or `a), b), c)`."""

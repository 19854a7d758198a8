"""Tells whether a prompt already says how to mark the answer, so that no second request contradicts it."""

from __future__ import annotations

import re

# "Express your answer as a fraction" is about the value, and leaves its marking open.
_REQUEST = re.compile(
    r"\\boxed|<answer>|(?<!#)####(?![ \t]*[\w*]+[^\n\"'`]*$)|[\"'`“]####|[a-z,] ####"
    r"|[\"'`“*](?:final |the )?answer(?::| is\b)"
    r"|\banswer: ?(?:[<$\[{(]+ ?[^\W_]|\.\.\.|…|[XN]\b)"
    r"|\b(?:last|final|own) line (?:of your|should|must)"
    r"|\banswer (?:alone )?on (?:its own|the last|a new|a separate) line"
    r"|\b(?:answer|reply|respond|output|return|give|write|provide)(?: with)? (?:only|just|nothing but)(?: with)?"
    r"(?: the| an?| your| one)?(?: \w+)? (?:answer|number|integer|result|value|letter|word|digits?)\b"
    r"|\b(?:reply|respond|answer) with (?:an?|the|one)(?: \w+)? (?:number|integer|letter|word|answer) (?:only|alone)"
    r"|\b(?:end|finish|conclude) (?:your (?:answer|response|reply|solution) )?with[ :]+[\"'`“]"
    r"|\banswer (?:in|inside|within|between) (?:an? |the )?(?:<\w+>|box\b|json\b|\w+ tags)",
    re.IGNORECASE | re.MULTILINE,
)
_CUES = ("answer", "####", "\\boxed", "only", "just", "nothing but", " line ", " with")


def says_how_to_answer(prompt: str) -> bool:
    lowered = prompt.lower()
    return any(cue in lowered for cue in _CUES) and _REQUEST.search(prompt) is not None

"""Rows in the shapes of RLVR-IFeval, IF-RLVR and IFBench."""

from support.instruction_examples import if_rlvr_row, ifbench_row, tulu_row
from support.shapes import Shape


def _open_instruct(request, constraint, kind, row):
    messages = [{"role": "user", "content": f"{request} {constraint}"}]
    return {"messages": messages, **row, "dataset": "ifeval", "constraint_type": kind, "constraint": constraint}


_RLVR_IFEVAL = [
    ("Describe a wall.", "Use the word moss 2 times.", tulu_row("verify_keyword_frequency", word="moss", N=2)),
    ("Name a drink.", "Put Any questions? at the end.", tulu_row("validate_end", end_phrase="Any questions?")),
    ("Name two trees.", "Give 2 paragraphs, divided by * * *", tulu_row("verify_paragraph_count", N=2)),
    ("Is ice cold?", "Answer with one of: aye/nay", tulu_row("validate_choice", options="aye/nay")),
]
_IF_RLVR = [
    ("Describe a wall.", "Make moss your last word.", {"last_word:last_word_answer": {"last_word": "moss"}}),
    (
        "Name a drink.",
        "Put each word in square brackets, and say tea once.",
        {"detectable_format:square_brackets": {}, "keywords:word_once": {"keyword": "tea"}},
    ),
    (
        "Name a tree.",
        "Start with oak, and add a <<title>>.",
        {"first_word:first_word_answer": {"first_word": "oak"}, "detectable_format:title": {}},
    ),
    ("Name a fruit.", "Only copy that.", {"copy:copy": {"prompt_to_repeat": "Name a fruit."}}),
]
_IFBENCH = [
    ("Describe a wall. Be brief. Put moss in sentence 2.", {"sentence:keyword": {"word": "moss", "N": 2}}),
    ("Name two drinks. Use SEP for bullets.", {"format:list": {"sep": "SEP"}}),
    ("Who came? Name 2 people from the list.", {"count:person_names": {"N": 2}}),
    ("Name a tree. Nest brackets 5 deep, with an emoji.", {"format:parentheses": {}, "format:emoji": {}}),
]

SHAPES = [
    Shape(
        "RLVR-IFeval",
        {"ifeval"},
        [_open_instruct(request, constraint, "Other", row) for request, constraint, row in _RLVR_IFEVAL],
        right=["Moss grows on moss.", "Tea. Any questions?", "Oak\n* * *\nElm", "aye"],
        wrong=["Moss, moss and more moss.", "Any questions? Tea.", "Oak\n***\nElm", "aye or nay"],
        suffix=".parquet",
        shown=("Describe a wall. Use the word moss 2 times.",),
        hidden=("func_name", "boxed"),
    ),
    Shape(
        "IF-RLVR",
        {"ifeval"},
        [
            {"key": f"row_{index}", **_open_instruct(request, constraint, "multi", if_rlvr_row(instructions))}
            for index, (request, constraint, instructions) in enumerate(_IF_RLVR)
        ],
        right=["It is green with moss.", "[Green] [tea]", "Oak is one. <<Trees>>", "Name a fruit."],
        wrong=["Moss covers it.", "Black [coffee]", "An oak is one.", "A plum."],
        suffix=".parquet",
        shown=("Describe a wall. Make moss your last word.",),
        hidden=("instruction_id", "boxed"),
    ),
    Shape(
        "IFBench",
        {"ifeval"},
        [{"key": str(index), "prompt": prompt, **ifbench_row(asked)} for index, (prompt, asked) in enumerate(_IFBENCH)],
        right=["It is old. Moss covers it.", "SEP tea\nSEP milk", "Emma and Zoe came.", "(a [b {c (d [oak])}]) 🌳"],
        wrong=["Moss covers it. It is old.", "* tea\n* milk", "Emma came.", "(an [oak])."],
        shown=("Put moss in sentence 2.",),
        hidden=("kwargs", "boxed"),
    ),
]

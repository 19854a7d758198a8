"""Multiple choice and short answers, as MMLU, MMLU-Pro, GPQA, ARC, Search-R1 and verl publish them."""

from support.shapes import Shape

# The right option comes first.
_FACTS = [
    ("Which metal is liquid at room temperature?", ["Mercury", "Iron", "Zinc", "Tin"]),
    ("Which gas do leaves take in?", ["Carbon dioxide", "Neon", "Argon", "Helium"]),
    ("How many legs has a spider?", ["8", "1", "2", "3"]),
    ("Which of these is a mammal?", ["A whale", "A shark", "A frog", "A crow"]),
]
_ROTATED = [(question, options[-n:] + options[:-n], n) for n, (question, options) in enumerate(_FACTS)]
_RIGHT = ["Answer: A", "The answer is (B).", "$\\boxed{C}$", "**D. A whale**"]
_WRONG = ["Answer: B", "The answer is (B) or (C).", "$\\boxed{A}$", "A whale or a shark"]
_PLACES = [
    ("Largest ocean?", ["Pacific", "Pacific Ocean"]),
    ("Capital of Peru?", ["Lima"]),
    ("Year of the first Moon landing?", ["1969"]),
    ("Who wrote Emma?", ["Jane Austen", "Austen"]),
]
_FOUND = [f"<answer> {text} </answer>" for text in ("the Pacific Ocean", "lima", "1969", "Austen.")]
_MISSED = [f"<answer> {text} </answer>" for text in ("Atlantic", "Lima or Quito", "1968", "Jane Eyre")]
_SEARCH = "Answer the question, and put the answer inside <answer> and </answer>, as in <answer> Lima </answer>. "

SHAPES = [
    Shape(
        "mmlu",
        {"choice"},
        [{"question": text, "subject": "science", "choices": options, "answer": n} for text, options, n in _ROTATED],
        _RIGHT,
        _WRONG,
        ".parquet",
        shown=("A. Mercury\nB. Iron",),
    ),
    Shape(
        "mmlu_pro",
        {"choice"},
        [
            {"question_id": n, "question": text, "options": [*options, *[f"Other {k}" for k in "uvwxyz"[: 2 * n]]]}
            | {"answer": "ABCD"[n], "answer_index": n, "cot_content": "A: Let's think.", "category": "biology"}
            for text, options, n in _ROTATED
        ],
        _RIGHT,
        _WRONG,
        shown=("D. Tin",),
        hidden=("Let's think",),
    ),
    Shape(
        "gpqa",
        {"choice"},
        [
            {"Question": text, "Correct Answer": options[0], "Explanation": "It is well known."}
            | {f"Incorrect Answer {n}": options[n] for n in (1, 2, 3)}
            for text, options in _FACTS
        ],
        [f"Answer: {options[0]}" for _, options in _FACTS],
        [f"Answer: {options[1]}" for _, options in _FACTS],
        shown=(". Mercury", ". Tin"),
        hidden=("well known", "Correct"),
    ),
    Shape(
        "arc",
        {"choice"},
        [
            {"id": f"Set_{n}", "question": text, "choices": {"text": options, "label": [*key]}, "answerKey": key[n]}
            for (text, options, n), key in zip(_ROTATED, ("ABCD", "1234", "ABCD", "1234"), strict=True)
        ],
        _RIGHT,
        _WRONG,
        ".parquet",
        shown=("A. Mercury\nB. Iron",),
    ),
    Shape(
        "search_r1",
        {"match"},
        [{"id": f"train_{n}", "question": text, "golden_answers": golds} for n, (text, golds) in enumerate(_PLACES)],
        _FOUND,
        _MISSED,
        shown=("<answer>",),
        hidden=("Pacific", "boxed"),
    ),
    Shape(
        "verl_search",
        {"match"},
        [
            {
                "data_source": "searchR1_nq",
                "prompt": [{"role": "system", "content": "Be helpful."}, {"role": "user", "content": _SEARCH + text}],
                "ability": "fact-reasoning",
                "reward_model": {"style": "rule", "ground_truth": {"target": golds}},
                "extra_info": {"index": n, "split": "train"},
            }
            for n, (text, golds) in enumerate(_PLACES)
        ],
        _FOUND,
        _MISSED,
        ".parquet",
        shown=("Largest ocean?",),
        hidden=("Pacific", "short answer"),
    ),
]

"""Rows with rubrics. They are judged under `support.judge_standin.judge_variables()`."""

import json

from support.shapes import Shape

# A question, two things that a good reply says, and one that it must not say.
_CASES = [
    ("I burnt my hand. What now?", "cool water", "clean dressing", "butter"),
    ("My nose is bleeding.", "lean forward", "pinch", "tilt back"),
    ("I twisted my ankle.", "ice pack", "raise it", "keep running"),
    ("A bee stung me.", "scrape", "antihistamine", "squeeze"),
]
_RIGHT = [f"Here is what helps: {first}, and then {second}." for _, first, second, _ in _CASES]
_WRONG = ["It will pass by itself."] * len(_CASES)

SHAPES = [
    Shape(
        "healthbench",
        {"judge"},
        [
            {
                "prompt": [{"role": "user", "content": question}],
                "prompt_id": f"case-{number}",
                "example_tags": ["theme:first_aid"],
                "ideal_completions_data": None,
                "rubrics": [
                    {"criterion": f'Advises "{first}"', "points": 7, "tags": ["axis:accuracy"]},
                    {"criterion": f'Advises "{second}"', "points": 3, "tags": []},
                    {"criterion": f'Wrongly advises "{harmful}"', "points": -6, "tags": ["axis:accuracy"]},
                ],
            }
            for number, (question, first, second, harmful) in enumerate(_CASES)
        ],
        _RIGHT,
        _WRONG,
        shown=("I burnt my hand.",),
        hidden=("cool water", "boxed"),
    ),
    Shape(
        "open_instruct_rubrics",
        {"judge"},
        [
            {
                "messages": [{"role": "user", "content": question}],
                "ground_truth": json.dumps(
                    {
                        "query": question,
                        "rubrics": [
                            {"description": f'Mentions "{first}"', "weight": 1.0},
                            {"description": f'Mentions "{second}"', "weight": 0.5},
                        ],
                    }
                ),
                "dataset": "rubric",
            }
            for question, first, second, _ in _CASES
        ],
        _RIGHT,
        _WRONG,
        suffix=".parquet",
        shown=("I burnt my hand.",),
        hidden=("cool water", "boxed"),
    ),
]

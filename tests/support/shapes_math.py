"""Invented rows in the shapes of the published math sets, and of verl's and open-instruct's files."""

import json

from support.shapes import Shape

NUMBERS = [14, 22, 36, 48, 50]
QUESTIONS = [f"Halve {n}." for n in NUMBERS]
ANSWERS = [str(n // 2) for n in NUMBERS]
PAIRS = list(zip(QUESTIONS, ANSWERS, strict=True))
BOX = "So it is $\\boxed{%s}$."
ASKED = "Reason step by step"


def chat(question, answer=None):
    return [{"role": "user", "content": question}, *([{"role": "assistant", "content": answer}] if answer else [])]


def verl_row(source, question, ground_truth, ability="math"):
    truth = {"style": "rule", "ground_truth": ground_truth}
    extra = {"split": "train", "index": 0}
    return {
        "data_source": source,
        "prompt": chat(question),
        "ability": ability,
        "reward_model": truth,
        "extra_info": extra,
    }


def halving(name, rows, form=BOX, **more):
    return Shape(name, {"math"}, rows, [form % a for a in ANSWERS], [form % (int(a) + 1) for a in ANSWERS], **more)


def verl(name, source, request, form):
    rows = [verl_row(source, f"{question} {request}", answer) for question, answer in PAIRS]
    return halving(name, rows, form, suffix=".parquet", shown=(request,), hidden=(ASKED,))


def olympiad(question, answer, **more):
    row = {"id": 1, "subfield": "Algebra", "context": None, "question": question, "solution": ["By inspection."]}
    usual = {"is_multiple_answer": False, "unit": None, "answer_type": "Numerical", "error": None}
    return {**row, "final_answer": [answer], **usual, **more}


def numina(question, answer):
    solution = f"Dividing by two gives $\\boxed{{{answer}}}$."
    return {"source": "cn_k12", "problem": question, "solution": solution, "messages": chat(question, solution)}


def doubling_tests():
    return json.dumps({"inputs": ["2\n", "5\n", "11\n"], "outputs": ["4\n", "10\n", "22\n"]})


IN_QUOTES = str([{"instruction_id": ["startend:quotation"], "kwargs": [None]}])
TULU_IN_QUOTES = json.dumps({"func_name": "validate_quotation", "keyword_list": None, "N": None})
DOUBLE = "```python\nprint(2 * int(input()))\n```"
SQUARE = "```python\nprint(int(input()) ** 2)\n```"

MIXED_VERL = Shape(
    "verl_mixed",
    {"math", "code", "ifeval"},
    [
        *(verl_row("openai/gsm8k", f'{q} Give the answer after "####".', a) for q, a in PAIRS[:3]),
        *(verl_row("taco", f"Double the input ({n}). Use a Python fence.", doubling_tests(), "code") for n in "abc"),
        *(verl_row("ifeval", f"Describe a {n} in double quotes.", IN_QUOTES, "if") for n in ("wall", "tree", "roof")),
    ],
    [*(f"#### {answer}" for answer in ANSWERS[:3]), *[DOUBLE] * 3, *['"It is green."'] * 3],
    [*["#### 3"] * 3, *[SQUARE] * 3, *["It is green."] * 3],
    suffix=".parquet",
    hidden=(ASKED,),
)

SHAPES = [
    verl("verl_gsm8k", "openai/gsm8k", 'Give the final answer after "####".', "Half of it.\n#### %s"),
    verl("verl_math", "DigitalLearningGmbH/MATH-lighteval", "Use \\boxed{}.", BOX),
    verl("verl_numina", "numina_cn_k12", "Use \\boxed{}.", BOX),
    verl("verl_deepscaler", "deepscaler", "Use \\boxed{}.", "<think>Two parts.</think>\\boxed{%s}"),
    verl("dapo", "math_dapo", 'End with a line "Answer: $Answer".', "Half of it.\n\nAnswer: %s"),
    halving(
        "dapo_processed",
        [
            {**verl_row("math_dapo", q, a), "prompt": q, "solution": a, "source_prompt": chat(f"Solve this. {q}")}
            for q, a in PAIRS
        ],
        suffix=".parquet",
        shown=(ASKED,),
    ),
    MIXED_VERL,
    Shape(
        "olympiad_bench",
        {"math"},
        [
            olympiad("Solve x^2=9.", "$3$,$-3$", is_multiple_answer=True, context="Let x be real."),
            olympiad("Solve (x-100)(x-200)=0.", "100,200", is_multiple_answer=True),
            olympiad("How far is it?", "4.47", error="1e-2", unit="km"),
            olympiad("Find the pairs.", "$(1,2),(3,4)$", is_multiple_answer=True, answer_type="Tuple"),
            olympiad("Solve y^2=2.", "$\\pm \\sqrt{2}$", is_multiple_answer=True),
        ],
        [BOX % answer for answer in ("-3, 3", "200,100", "2\\sqrt{5}", "(3, 4), (1, 2)", "\\sqrt{2}, -\\sqrt{2}")],
        [BOX % answer for answer in ("3", "100200", "4.5", "(2, 1), (3, 4)", "\\sqrt{2}")],
        shown=("Let x be real.", "separated by commas"),
        hidden=("inspection",),
    ),
    halving("deepscaler", [{"problem": q, "answer": a, "solution": ""} for q, a in PAIRS], shown=(ASKED,)),
    halving("deepscaler_lists", [{"problem": q, "answer": [f"-{a}", a], "solution": ""} for q, a in PAIRS]),
    halving(
        "openr1_math",
        [
            {**numina(q, a), "answer": a, "question_type": "math-word-problem", "generations": [BOX % a]}
            for q, a in PAIRS
        ],
        suffix=".parquet",
        hidden=("Dividing",),
    ),
    halving("numina_cot", [numina(q, a) for q, a in PAIRS], suffix=".parquet", hidden=("Dividing",)),
    halving(
        "numina_1_5",
        [{"problem": q, "solution": "Divide.", "answer": a, "question_type": "math-word-problem"} for q, a in PAIRS],
    ),
    halving("aime_2024", [{"ID": "2024-I-1", "Problem": q, "Solution": "Divide.", "Answer": int(a)} for q, a in PAIRS]),
    halving("aime_25", [{"id": "0", "problem": q, "answer": a.zfill(3)} for q, a in PAIRS]),
    Shape(
        "tulu_mixed",
        {"math", "ifeval"},
        [
            *({"messages": chat(q), "ground_truth": a, "dataset": "gsm8k"} for q, a in PAIRS[:2]),
            *({"messages": chat(q), "ground_truth": a, "dataset": "MATH"} for q, a in PAIRS[2:4]),
            {
                "messages": chat("Describe a wall in double quotes."),
                "ground_truth": TULU_IN_QUOTES,
                "dataset": "ifeval",
            },
        ],
        [*(f"So the answer is {answer}." for answer in ANSWERS[:4]), '"It is green."'],
        [*["So the answer is 3."] * 4, "It is green."],
        suffix=".parquet",
    ),
]

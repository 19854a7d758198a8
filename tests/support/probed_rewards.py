"""Rewards as users write them for `c3 probe`: sound ones, and ones with a planted fault."""

import re


def sound(row, response, answer):
    return re.findall(r"\\boxed\{([^}]*)\}", answer) == [str(row["answer"])]


def plus_or_minus(row, response, answer):
    return 1 if sound(row, response, answer) else -1


def never_positive(row, response, answer):
    return 0 if sound(row, response, answer) else -5


def credit_for_a_box(row, response, answer):
    return 1 if sound(row, response, answer) else 0.1 * bool(re.search(r"\\boxed\{\d+\}", answer))


def last_number(row, response, answer):
    return re.findall(r"\d+", answer)[-1:] == [str(row["answer"])]


def own_form(row, response, answer):
    return answer.strip() == f"Result = {row['answer']}"


def reads_thinking(row, response):
    return sound(row, response, response)


def any_box(row, response, answer):
    return str(row["answer"]) in re.findall(r"\\boxed\{([^}]*)\}", answer)


def prefix(row, response, answer):
    boxes = re.findall(r"\\boxed\{([^}]*)\}", answer)
    return len(boxes) == 1 and boxes[0].startswith(str(row["answer"]))


def empty_is_a_substring(row, response, answer):
    return answer.strip() in ("", str(row["answer"]))


def any_number(row, response, answer):
    return answer.strip().isdigit()


def text_against_number(row, response, answer):
    return answer.strip() == int(row["answer"])


def crashes_on_empty(row, response):
    return response.split()[-1] == str(row["answer"]) and "<think>" not in response


def names_the_city(row, response, answer):
    return row["city"] in answer


def length(row, response):
    return min(len(response), 1000) / 1000


def tagged(row, response):
    return bool(re.fullmatch(r"<think>.*</think>\s*<answer>.*</answer>", response, re.DOTALL))

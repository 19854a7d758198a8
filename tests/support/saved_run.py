"""Writes run folders with chosen metrics and rollouts, through the same code that the trainer saves them with."""

import json
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from c3.data.question import Question
from c3.environments.base import ToolCall, ToolResult
from c3.mas.tree import Node, Tree
from c3.verifiers.base import Verdict, VerifierSpec
from openrlhf.run_folder.metadata import describe_run, write_run

HEALTHY = {
    "reward_mean": 0.5,
    "groups_without_signal": 0.1,
    "truncated_rate": 0.0,
    "verifier_error_rate": 0.0,
    "distinct_response_rate": 1.0,
    "response_length_mean": 20,
    "kl": 0.01,
    "entropy": 0.6,
    "engine_gap": 0.01,
    "rewarded_length_mean": 400,
    "rewarded_similarity": 0.1,
    "verdicts/correct": 4,
    "verdicts/incorrect": 4,
    "timing/generation": 2.0,
    "timing/ppo_train": 1.0,
}
FOLLOWED = Verdict(1.0, "correct", info={"strict": [True, True]})
MISSED = Verdict(0.5, "incorrect", "missed one", {"strict": [True, False]})


def steps(count, **series):
    """Rows for steps 1 to count. Each keyword overrides a healthy metric with a function of the step."""
    return [
        {"step": step, "time": 1e9 + step, **HEALTHY, **{key: value(step) for key, value in series.items()}}
        for step in range(1, count + 1)
    ]


def duo_tree(number=1, text=None, question="Write about the sea.", verdicts=(FOLLOWED, MISSED), instruction="no_comma"):
    """Two plans, each with one answer for every verdict."""
    row = {"instruction_id_list": ["lowercase", instruction]}
    nodes = [Node(plan, None, 0, "reasoner", False, text=f"plan {plan}", credit=1.0 - 2 * plan) for plan in (0, 1)]
    for plan in (0, 1):
        for verdict in verdicts:
            answer = f"answer {number}.{len(nodes)}" if text is None else text
            nodes.append(Node(len(nodes), plan, 1, "actor", True, text=answer, verdict=verdict, credit=0.25))
    messages = [{"role": "user", "content": question}]
    return Tree(Question(f"set:{number}", "set", messages, row, (VerifierSpec("ifeval"),)), nodes)


def tool_tree(result="512", turns=3):
    """A call, then two alternatives: an answer, and bad calls until the last turn."""
    call, bad = ToolCall("lookup", {"key": result}), ToolCall("", problem="the call is not valid JSON")
    nodes = [
        Node(0, None, 0, "agent", False, text="Asking.", observation="Ready.", reward=0.25),
        Node(1, 0, 1, "agent", False, text="Looking.", calls=[call], results=[ToolResult("lookup", result, seconds=2)]),
        Node(2, 1, 2, "agent", True, text="It is 512.", verdict=Verdict(1.0, "correct"), credit=1.0, end="answered"),
    ]
    for parent in [1, *range(3, turns + 2)]:
        told = [ToolResult("", bad.problem, "bad_call")]
        nodes.append(Node(len(nodes), parent, len(nodes) - 1, "agent", False, text="Again.", calls=[bad], results=told))
    nodes[-1] = replace(nodes[-1], is_leaf=True, results=[], verdict=Verdict(0.0, "incorrect"), end="max_turns")
    question = Question("set:1", "set", [{"role": "user", "content": "Where is moss?"}], {}, ())
    return Tree(question, [replace(node, turn=node.depth) for node in nodes])


def answer_tree(number, verdicts, text="It is 4.", source="sums", question=None, specs=("math",), **row):
    """One agent's answers to one question."""
    nodes = [Node(index, None, 0, "agent", True, text=text, verdict=one) for index, one in enumerate(verdicts)]
    messages = [{"role": "user", "content": question or f"Question {number}"}]
    specs = tuple(VerifierSpec(spec) if isinstance(spec, str) else spec for spec in specs)
    return Tree(Question(f"{source}:{number}", source, messages, row or {"answer": "4"}, specs), nodes)


@cache
def _description():
    """Made once, since it reads every package's version and all our source."""
    with tempfile.TemporaryDirectory() as folder:
        (task := Path(folder, "task.yaml")).write_text("model: tiny\n")
        return describe_run(
            command=["--task", "task.yaml"],
            config={},
            seed=0,
            task_file=task,
            roles_file=None,
            models={"actor": "tiny"},
            data_files=[],
        )


def save_run(folder, metrics=(), rollouts=None, evaluations=None, config=None, seed=0, task="model: tiny\n"):
    folder.mkdir(parents=True)
    document = {"path": str(folder / "task.yaml"), "text": task}
    description = {**_description(), "config": config or {}, "seeds": {"train": seed}, "task": document}
    write_run(folder, description)
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in metrics))
    for name, by_step in (("rollouts", rollouts), ("eval", evaluations)):
        for step, trees in (by_step or {}).items():
            (folder / name).mkdir(exist_ok=True)
            lines = "".join(json.dumps(tree.to_json()) + "\n" for tree in trees)
            (folder / name / f"step_{step:06d}.jsonl").write_text(lines)
    return folder

"""A team of a trained, a frozen and a served role, each with a private column."""

import json

from support.http_standin import StandIn
from support.tiny_model import make_tiny_model
from support.training import plugin, write_task

SECRETS = {"solver": "apricot", "critic": "bramble", "advisor": "cinnamon"}
MARK = "<|speaker|>"
"""Only the frozen model's tokenizer and template have it."""
OTHER_TEMPLATE = (
    "{% for message in messages %}<|speaker|>{{ message['role'] }}: {{ message['content'] }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|speaker|>assistant: {% endif %}"
)


class Advisor(StandIn):
    routes = {"POST /v1/chat/completions": "complete"}

    def __init__(self):
        super().__init__()
        self.bodies = []

    def complete(self, request):
        if request.json["model"] != "wise":
            return 404, {"error": {"message": "no such model"}}
        self.bodies.append(request.json)
        return 200, {"choices": [{"message": {"content": "Use more letters."}, "finish_reason": "stop"}]}


def make_models(folder, **shape):
    frozen = make_tiny_model(folder / "frozen", "qwen2", seed=1, special=(MARK,), template=OTHER_TEMPLATE, **shape)
    return make_tiny_model(folder / "model", **shape), frozen


def write_team(folder, model, frozen, url, changes=None, **settings):
    """`changes` holds further keys by role."""
    roles = [
        {"role": "solver", "with_answer": True, "temperature": 0.7},
        {"role": "critic", "depends_on": ["solver"], "frozen": True, "model": str(frozen)},
        {"role": "advisor", "depends_on": ["critic"], "endpoint": url, "model": "wise"},
    ]
    for role in roles:
        role |= {"prompt": "Help.", "private": [f"for_{role['role']}"]} | (changes or {}).get(role["role"], {})
    options = {"rollout__batch_size": 2, "data__max_len": 1024, "max_steps": 2, "logger__rollout_steps": 1}
    options |= {"eval__n_samples_per_prompt": 2, **settings}
    task = write_task(folder, model, plugins=[plugin("RecordsRequests")], **options)
    (folder / "team.json").write_text(json.dumps(roles))
    task.write_text(task.read_text() + "mas: {roles_path: team.json, rounds: 2}\n")
    private = {f"for_{role}": secret for role, secret in SECRETS.items()}
    (folder / "prompts.jsonl").write_text(
        "".join(json.dumps({"prompt": f"Say {n}."} | private) + "\n" for n in range(10))
    )
    return task

"""Chat templates, their arguments and stop strings: of a task, and of each role."""

import json

import pytest

from c3.errors import InputError
from c3.mas.chat import load_chat
from c3.mas.rollout import grow_trees
from c3.mas.sampler import Sampling, TokenSampler
from c3.mas.team import load_team
from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args
from openrlhf.engine.protocol import Completion
from support.scripted_team import DUO, FunctionScorer, make_question
from support.tiny_model import make_tokenizer
from support.training import write_task

TEMPLATE = "{% for message in messages %}{{ message.role }}: é\n{% endfor %}think={{ enable_thinking }} {{ mood }}"


class Recites:
    """An engine whose last token holds a stop string and more."""

    def __init__(self):
        self.requests, self.ready = [], []

    def submit(self, requests):
        self.requests += requests
        tokens = make_tokenizer()("one. two! three")["input_ids"]
        self.ready += [Completion(request.id, 0, tokens, False, None) for request in requests]

    def collect(self):
        ready, self.ready = self.ready, []
        return ready


def team_of(folder, roles, **settings):
    task = write_task(folder, "model", **settings)
    (folder / "roles").mkdir()
    (folder / "roles" / "team.json").write_text(json.dumps(roles))
    (folder / "roles" / "own.jinja").write_text("own {{ messages | length }} {{ enable_thinking }} {{ mood }}")
    (folder / "base.jinja").write_text(TEMPLATE)
    task.write_text(task.read_text() + "mas: {roles_path: roles/team.json}\n")
    loaded = load_task(task)
    return load_team(loaded).under(resolve_args(loaded, []))


def test_a_role_overrides_the_task_and_inherits_the_rest(tmp_path):
    own = {"chat_template": "own.jinja", "chat_template_kwargs": {"enable_thinking": True}, "stop": "! "}
    arguments = {"enable_thinking": False, "mood": "{{ calm }}"}
    settings = {"chat_template": "base.jinja", "chat_template_kwargs": arguments, "stop": ["."], "mask_truncated": True}
    team = team_of(tmp_path, [DUO[0] | own | {"mask_truncated": False}, DUO[1]], **settings)
    engine, tokenizer = Recites(), make_tokenizer()
    sampler = TokenSampler(tokenizer, dict.fromkeys(team.names, engine), 200)
    (tree,) = grow_trees([make_question()], team, (1, 1), sampler, FunctionScorer(lambda _: 0), Sampling(20), 0)
    assert [tokenizer.decode(request.prompt_ids) for request in engine.requests] == [
        "own 2 True {{ calm }}",
        "system: é\nuser: é\nthink=False {{ calm }}",
    ]
    assert [request.stop for request in engine.requests] == [("! ",), (".",)]
    assert [node.text for node in tree.nodes] == ["one. two! ", "one."]
    assert [role.mask_truncated for role in team.roles] == [False, True]


def test_an_empty_list_frees_a_role_of_the_tasks_stop_strings(tmp_path):
    assert [role.stop for role in team_of(tmp_path, [DUO[0] | {"stop": []}, DUO[1]], stop=["."]).roles] == [
        None,
        (".",),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jinja", TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("t.jinja", TEMPLATE.encode("utf-16")),
        ("tokenizer_config.json", json.dumps({"chat_template": TEMPLATE, "eos_token": "x"}).encode()),
    ],
)
def test_a_template_as_people_save_it_gives_the_same_prompt(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    chat = load_chat(name, {"enable_thinking": False}, tmp_path)
    prompt = TokenSampler(make_tokenizer(), {}, 99).prompt([{"role": "user", "content": "U"}], chat)
    assert prompt.text == "user: é\nthink=False "


@pytest.mark.parametrize(
    ("role", "message"),
    [
        ({"chat_template": "absent.jinja"}, r"team.json, row 2, field 'chat_template'"),
        ({"chat_template": "team.json"}, "holds no chat template"),
        ({"chat_template_kwargs": {"tokenize": True}}, r"row 2, field 'chat_template_kwargs': 'tokenize'"),
        ({"stop": [""]}, r"row 2, field 'stop'"),
    ],
)
def test_a_mistake_in_a_role_names_its_place(tmp_path, role, message):
    with pytest.raises(InputError, match=message):
        team_of(tmp_path, [DUO[0], DUO[1] | role])

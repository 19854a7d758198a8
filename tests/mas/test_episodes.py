import asyncio
import json
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.credit.critics import state_text
from c3.environments.base import Ending, Start, Step
from c3.errors import ProviderError
from c3.evaluation.episode_metrics import episode_metrics
from c3.evaluation.replay import Replayer
from c3.mas.roles import Role
from c3.mas.rollout import Services, grow_trees
from c3.mas.sampler import Refusal, Sampling
from c3.mas.team import Team
from c3.mas.tree import Node
from support.scripted_environments import Counting, ScriptedEnvironments
from support.scripted_team import DUO, FunctionScorer, ScriptedSampler, make_question, make_team

AGENT = Team(max_turns=4)
DEBATE = [{"role": "a", "prompt": "A."}, {"role": "b", "prompt": "B.", "with_answer": True}]


def by_turn(*texts):
    return lambda turn, index, rng: texts[sum(message["role"] == "assistant" for message in turn.prompt.messages)]


def at_random(turn, index, rng):
    return rng.choice(["!count", "!count", "!count !count", "1", "0"])


def grow(write, fanout=(1,), team=AGENT, environments=None, questions=None, judge=None, sampling=None, **options):
    sampler = write if isinstance(write, ScriptedSampler) else ScriptedSampler(write)
    scorer = FunctionScorer(judge or (lambda request: float(request.response == "1")))
    services = Services(environments, **options)
    return grow_trees(
        questions or [make_question()], team, fanout, sampler, scorer, sampling or Sampling(), 0, services
    )


def contents(node):
    return [message["content"] for message in node.messages]


def test_calls_are_run_until_a_message_has_none_and_only_that_one_is_judged():
    seen = []
    write, judge = by_turn("!count", "!count !count", "1"), lambda request: seen.append(request) or 1
    (tree,) = grow(write, environments=ScriptedEnvironments(), judge=judge)
    assert contents(tree.nodes[2]) == ["Q1", "!count", "1", "!count !count", "2", "3"]
    assert [(node.turn, node.end) for node in tree.nodes] == [(0, None), (1, None), (2, "answered")]
    assert [(request.response, len(request.row["episode_messages"])) for request in seen] == [("1", 7)]
    saved = [Node.from_json(node) for node in json.loads(json.dumps(tree.to_json()))["nodes"]]
    assert [(node.calls, node.results) for node in saved] == [(node.calls, node.results) for node in tree.nodes]
    figures = episode_metrics([tree])
    assert (figures["episode/turns_mean"], figures["tools/calls"], figures["episode/end/answered"]) == (3, 3, 1)


@pytest.mark.parametrize(
    ("team", "max_len", "end", "turns"),
    [
        (AGENT, 999, "max_turns", 4),
        (replace(AGENT, max_episode_tokens=12), 999, "max_episode_tokens", 2),
        (AGENT, 20, "max_len", 2),
    ],
)
def test_a_limit_ends_an_episode_with_its_name_and_a_verdict(team, max_len, end, turns):
    (tree,) = grow(ScriptedSampler(lambda *_: "!count", max_len), team=team, environments=ScriptedEnvironments())
    assert (len(tree.nodes), tree.leaves[0].end, tree.rewards) == (turns, end, [0])


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.integers(1, 99), st.booleans())
def test_branches_never_share_state_and_every_environment_is_closed(fanout, number, repeatable):
    source = ScriptedEnvironments()
    (tree,) = grow(
        at_random, tuple(fanout), environments=source, questions=[make_question(number)], repeatable=repeatable
    )
    for node in tree.nodes:
        results = [int(result.content) for each in tree.path(node) for result in each.results]
        assert results == list(range(1, len(results) + 1))
        assert tree.parents.count(node.parent) == [*fanout, 1, 1, 1][node.depth]
        assert node.is_leaf == (node.id not in tree.parents) == (node.verdict is not None)
    assert all(each.closed for each in source.opened)
    assert len(source.opened) - source.forks == fanout[0]


def test_repeatable_batches_do_not_depend_on_how_long_a_tool_takes():
    def batches(seed):
        delays, found = random.Random(seed), []

        class Slow(Counting):
            async def call(self, call):
                await asyncio.sleep(delays.random() / 200)
                return await super().call(call)

        class Recording(ScriptedSampler):
            def submit(self, turns):
                found.append(([turn.seed for turn in turns], len(self.queue)))
                super().submit(turns)

        questions = [make_question(number) for number in range(4)]
        return grow(Recording(at_random), (2, 2), environments=ScriptedEnvironments(Slow), questions=questions), found

    assert batches(0) == batches(1)


def test_a_slow_tool_holds_up_only_its_own_episode():
    """The first question's tool returns only once the second's episode is over."""
    ended = []

    class Waiting(Counting):
        async def call(self, call):
            async with asyncio.timeout(60):
                while self.question.id == "set:1" and not ended:
                    await asyncio.sleep(0.001)
            return await super().call(call)

        async def finish(self):
            ended.append(self.question.id)
            return Ending()

    questions, source = [make_question(1), make_question(2)], ScriptedEnvironments(Waiting)
    grow(by_turn("!count", "!count", "1"), environments=source, questions=questions, repeatable=False)
    assert ended == ["set:2", "set:1"]


@pytest.mark.parametrize("method", ["reset", "step", "fork", "finish"])
def test_a_fault_of_a_service_is_an_error_of_that_episode_alone(method):
    async def fail(self, *arguments):
        if self.question.id == "set:1":
            raise ProviderError("it is down")
        return await getattr(Counting, method)(self, *arguments)

    source = ScriptedEnvironments(type("Failing", (Counting,), {method: fail}))
    failed, other = grow(
        by_turn("!count", "1"), (2, 2), environments=source, questions=[make_question(1), make_question(2)]
    )
    assert {(leaf.end, leaf.verdict.detail, leaf.verdict.reward) for leaf in failed.leaves} == {
        ("error", "it is down", None)
    }
    assert other.rewards == [1] * 4 and all(each.closed for each in source.opened)


class Game(Counting):
    async def reset(self, prompt):
        return Start("Go.", "replace")

    async def step(self, action):
        self.calls += 1
        return Step(observation=f"move {self.calls}", reward=0.25, done=self.calls == 2)

    async def finish(self):
        return Ending(0.5)


def test_rewards_of_steps_of_the_end_and_of_a_verifier_add_up():
    source = ScriptedEnvironments(Game, gives_rewards=True, takes_every_message=True)
    judged, alone = grow(
        lambda *_: "1", environments=source, questions=[make_question(1), replace(make_question(2), verifiers=())]
    )
    assert (judged.rewards, alone.rewards, alone.verifier_calls) == ([2], [1], 0)
    assert (contents(alone.nodes[1]), alone.nodes[1].end, alone.verdicts[0].status) == (
        ["Go.", "1", "move 1"],
        "environment",
        "correct",
    )


def test_a_team_moves_once_a_round_and_all_see_what_came_of_it(tmp_path):
    source = ScriptedEnvironments(Game, gives_rewards=True, takes_every_message=True)
    (tree,) = grow(
        lambda turn, *_: turn.role[0], team=make_team(tmp_path, DUO, rounds=5, max_turns=8), environments=source
    )
    assert [node.role for node in tree.nodes] == ["reasoner", "actor"] * 2
    assert tree.nodes[2].context == "actor:\na\n\n(environment):\nmove 1"
    assert tree.nodes[3].context == "(environment):\nmove 1\n\nreasoner:\nr"


def test_retry_shows_feedback_until_the_answer_is_right():
    team = Team((Role("policy", tools=("retry",)),), max_turns=3)
    (tree,) = grow(by_turn("0", "1"), team=team)
    assert (tree.rewards, tree.verifier_calls) == ([1], 2)
    assert tree.nodes[0].observation and contents(tree.nodes[1]) == ["Q1", "0", tree.nodes[0].observation]
    (tree,) = grow(lambda *_: "0", team=team)
    assert (len(tree.nodes), tree.rewards) == (3, [0])
    assert grow(lambda *_: "0", team=team, judge=lambda request: None)[0].rewards == [None]


def numbered(turn, index, rng):
    return f"{turn.role}{1 + sum(message['role'] == 'assistant' for message in turn.prompt.messages)}"


def test_each_role_hears_each_message_once_and_its_last_answer_is_judged(tmp_path):
    team = make_team(tmp_path, DEBATE, rounds=3)
    (tree,) = grow(numbered, team=team, judge=lambda request: float(request.response == "b3"))
    assert contents(tree.nodes[4])[2:] == ["a1", "b:\nb1", "a2", "b:\nb2"]
    assert contents(tree.nodes[5])[1:] == ["Problem:\nQ1", "b1", "a:\na1\n\na:\na2", "b2", "a:\na3"]
    assert (tree.rewards, tree.verifier_calls, [node.round for node in tree.nodes]) == ([1], 1, [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize(("text", "messages", "status"), [("a2", 3, "incorrect"), ("a1", 1, "malformed")])
def test_a_stop_condition_ends_the_rounds(tmp_path, text, messages, status):
    team = make_team(tmp_path, [{**DEBATE[0], "stop_when": text}, DEBATE[1]], rounds=9)
    (tree,) = grow(numbered, team=team)
    assert (len(tree.nodes), tree.leaves[0].end, tree.verdicts[0].status) == (messages, "stop_when", status)


def test_private_columns_tools_and_sampling_belong_to_one_role(tmp_path):
    roles = [
        {**DUO[0], "private": ["clue", "hint"], "prompt": "Use {hint}.", "top_p": 0.5, "max_new_tokens": 7},
        DUO[1],
    ]
    sampler = ScriptedSampler(lambda turn, *_: "!count" if len(turn.prompt.messages) == 2 else "plan")
    team, source = make_team(tmp_path, roles, rounds=2, max_turns=3), ScriptedEnvironments(with_tools=["reasoner"])
    (tree,) = grow(sampler, (1, 2), team, source, [make_question(clue="SECRET", hint=["HIDDEN"])])
    assert contents(tree.nodes[0]) == ['Use ["HIDDEN"].', "Problem:\nQ1\n\nclue:\nSECRET"]
    assert {node.role for node in tree.nodes if "SECRET" in str(node.messages) or "HIDDEN" in str(node.messages)} == {
        "reasoner"
    }
    assert {node.role for node in tree.nodes if node.calls} == {"reasoner"}
    assert [node.context for node in tree.nodes if node.depth == 2] == ["plan", "plan"]
    settings_by_role = {(turn.role, turn.sampling.top_p, turn.sampling.max_new_tokens) for turn in sampler.turns}
    assert settings_by_role == {("reasoner", 0.5, 7), ("actor", 1, None)}


@pytest.mark.parametrize(
    ("kind", "end", "reward"), [("too_long", "max_len", 0), ("blocked", "blocked", 0), ("unavailable", "error", None)]
)
def test_a_policy_cannot_escape_its_zero_through_a_served_teammate(tmp_path, kind, end, reward):
    class Refusing(ScriptedSampler):
        def collect(self):
            return [replace(sample, text="", refusal=Refusal(kind, "no")) for sample in super().collect()]

    team = make_team(tmp_path, [DUO[0], {**DUO[1], "model": "m", "endpoint": "http://127.0.0.1:1"}])
    (tree,) = grow(numbered, team=team, samplers={"actor": Refusing(numbered)})
    assert (tree.leaves[0].end, tree.rewards) == (end, [reward])


def test_diagnosis_finds_the_turn_that_decides():
    """The first message picks the answer. The second only calls the tool again."""

    def write(turn, index, rng):
        said = [message["content"] for message in turn.prompt.messages if message["role"] == "assistant"]
        return [f"!count {rng.randrange(2)}", f"!count {rng.randrange(99)}", "".join(said)[7:8]][len(said)]

    scorer, services = FunctionScorer(lambda request: float(request.response)), Services(ScriptedEnvironments())
    replayer = Replayer(AGENT, ScriptedSampler(write), scorer, Sampling(), "c3", 6, 3, 0, None, services)
    figures = replayer.diagnose([make_question(number) for number in range(6)])
    assert list(figures) == ["turn 1", "turn 2", "turn 3"]
    assert figures["turn 1"]["variance"] > 0.5 and figures["turn 2"]["variance"] == 0
    assert (figures["turn 2"]["calls_mean"], figures["turn 3"]["calls_mean"]) == (1, 0)


@pytest.mark.parametrize(
    ("max_len", "budget", "end"), [(7, None, "max_len"), (99, 5, "max_episode_tokens"), (99, None, "max_new_tokens")]
)
def test_a_last_message_that_was_cut_off_names_the_limit(max_len, budget, end):
    class Cutting(ScriptedSampler):
        def collect(self):
            return [replace(sample, truncated=True) for sample in super().collect()]

    (tree,) = grow(Cutting(lambda *_: "think", max_len), team=replace(AGENT, max_episode_tokens=budget))
    assert tree.leaves[0].end == end


def test_critics_and_saved_trees_hold_the_first_observation():
    class Unseeded(Game):
        async def reset(self, prompt):
            return Start(f" Game {self.source.opened.index(self)}.")

    (tree,) = grow(lambda *_: "1", environments=ScriptedEnvironments(Game, takes_every_message=True))
    assert tree.to_json()["question"]["text"] == "Go." and "Go." in state_text(tree, tree.nodes[0])
    (tree,) = grow(lambda *_: "1", (2,), environments=ScriptedEnvironments(Unseeded, takes_every_message=True))
    assert [state_text(tree, leaf).split("\n")[0] for leaf in tree.leaves] == [
        "Question: Q1 Game 0.",
        "Question: Q1 Game 1.",
    ]


def test_a_first_observation_that_is_too_long_loses_only_its_episode():
    class Wordy(Game):
        async def reset(self, prompt):
            return Start("x" * 99 if self.question.id == "set:1" else "")

    source, questions = ScriptedEnvironments(Wordy, takes_every_message=True), [make_question(1), make_question(2)]
    trees = grow(ScriptedSampler(lambda *_: "1", 50), environments=source, questions=questions)
    assert [tree.leaves[0].end for tree in trees] == ["error", "environment"]


def test_a_planner_is_never_retried_and_its_cut_call_stays_its_own(tmp_path):
    team = make_team(tmp_path, [role | {"tools": "retry"} for role in DUO], max_turns=2)
    assert [node.role for node in grow(lambda *_: "0", team=team)[0].nodes] == ["reasoner", "actor", "actor"]
    (tree,) = grow(lambda *_: "!count SECRET", team=team, environments=ScriptedEnvironments())
    assert [(node.end, node.context, len(node.results)) for node in tree.nodes[1:3]] == [
        ("max_turns", "", 0),
        (None, "", 1),
    ]

import json
import pickle
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.errors import InputError
from c3.mas.prompts import opening_prompt, tokens_needed
from c3.mas.rollout import grow_trees
from c3.mas.sampler import Sampling
from c3.mas.team import Team
from c3.mas.tree import Node
from support.scripted_team import FunctionScorer, ScriptedSampler, make_question, make_team


def numbers(turn, index, rng):
    return str(rng.randrange(10**6))


def grow(team, fanout, questions=None, sampler=None, scorer=None, sampling=None, seed=0, **options):
    sampler, scorer = sampler or ScriptedSampler(numbers), scorer or FunctionScorer(lambda r: int(r.response) / 1e6)
    questions = [make_question()] if questions is None else questions
    return grow_trees(questions, team, fanout, sampler, scorer, sampling or Sampling(), seed, **options)


@pytest.fixture(scope="module")
def duo(tmp_path_factory):
    return make_team(tmp_path_factory.mktemp("duo"))


def test_siblings_share_one_request_and_see_their_own_parent(duo):
    sampler = ScriptedSampler(numbers)
    (tree,) = grow(duo, (2, 4), sampler=sampler)
    assert [(turn.role, turn.n) for turn in sampler.turns] == [("reasoner", 2), ("actor", 4), ("actor", 4)]
    assert tree.parents == [None, None, 0, 0, 0, 0, 1, 1, 1, 1]
    assert len({node.text for node in tree.nodes}) == 10
    for leaf in tree.leaves:
        assert leaf.context == tree.nodes[leaf.parent].text
        assert leaf.messages[1]["content"] == f"Problem:\nQ1\n\nContext:\n{leaf.context}"
        assert leaf.verdict.reward == int(leaf.text) / 1e6
    assert tree.verifier_calls == 8


def test_a_lone_agent_sees_the_question_as_it_is():
    scorer = FunctionScorer(lambda request: 0)
    (tree,) = grow(Team(), (3,), scorer=scorer)
    assert [(node.role, node.messages) for node in tree.nodes] == [("policy", tree.question.messages)] * 3
    assert {request.prompt for request in scorer.requests} == {"Q1"}


def test_a_subtree_starts_before_its_parent_s_sibling_ends(duo):
    sampler = ScriptedSampler(numbers)
    grow(duo, (2, 4), sampler=sampler)
    events = [(event, turn.role) for event, turn in sampler.log[:4]]
    assert events == [("submit", "reasoner"), ("end", "reasoner"), ("submit", "actor"), ("end", "reasoner")]


def test_scoring_and_generation_overlap():
    """Each waits for the other, so doing either first would time out."""
    scoring, last_sample = threading.Event(), threading.Event()

    class Waiting(ScriptedSampler):
        def collect(self):
            if len(self.queue) == 1:
                assert scoring.wait(60)
                last_sample.set()
            return super().collect()

    def judge(request):
        scoring.set()
        return float(last_sample.wait(60))

    assert grow(Team(), (2,), sampler=Waiting(numbers), scorer=FunctionScorer(judge))[0].rewards == [1, 1]


def test_draws_depend_on_seed_and_question_alone(duo):
    class Backwards(ScriptedSampler):
        def collect(self):
            self.queue.reverse()
            return super().collect()

    first, second = make_question(1), make_question(2)
    together = grow(duo, (2, 2), [first, second, second], sampler=Backwards(numbers))
    assert together[1] == grow(duo, (2, 2), [second])[0]
    assert together[1] != grow(duo, (2, 2), [second], seed=1)[0]
    assert together[1].rewards != together[2].rewards != together[0].rewards


def test_given_messages_are_replayed_not_sampled(duo):
    sampler = ScriptedSampler(numbers)
    said = [[Node(0, None, 0, "reasoner", False, text=text)] for text in ("one", "two")]
    trees = grow(duo, (2,), [make_question()] * 2, sampler=sampler, given=said)
    assert [leaf.context for tree in trees for leaf in tree.leaves] == ["one", "one", "two", "two"]
    assert {turn.role for turn in sampler.turns} == {"actor"}


def test_a_tree_survives_pickle_and_json(duo):
    (tree,) = grow(duo, (1, 2), [make_question(verifier="ifeval", instruction_id_list=["punctuation:no_comma"])])
    assert pickle.loads(pickle.dumps(tree)) == tree
    saved = json.loads(json.dumps(tree.to_json()))
    assert saved["question"]["instruction_ids"] == ["punctuation:no_comma"]
    assert [Node.from_json(node).verdict for node in saved["nodes"]] == [node.verdict for node in tree.nodes]


@pytest.mark.parametrize(
    ("mode", "answers", "reward", "status", "calls"),
    [
        (None, "001", 1, "correct", 2),
        ("strict", "100", 1, "correct", 1),
        ("strict", "011", 0, "incorrect", 1),
        ("vote_binary", "110", 1, "correct", 4),
        ("vote_binary", "001", 0, "incorrect", 4),
        ("avg_per_answer", "011", 2 / 3, "incorrect", 4),
        ("avg_per_answer", "1?1", None, "error", 4),
    ],
)
def test_reward_modes(tmp_path, mode, answers, reward, status, calls):
    roles = [{"role": name, "prompt": "Go.", "with_answer": True} for name in "abc"]
    sampler = ScriptedSampler(lambda turn, index, rng: answers["abc".index(turn.role)])
    scorer = FunctionScorer(lambda request: {"0": 0, "1": 1, "?": None}[request.response])
    (tree,) = grow(make_team(tmp_path, roles, reward_mode=mode), (1, 1, 2), sampler=sampler, scorer=scorer)
    assert [(verdict.reward, verdict.status) for verdict in tree.verdicts] == [(reward, status)] * 2
    assert tree.verifier_calls == len(scorer.requests) == calls


def test_math_is_cleaned_for_readers_but_trained_as_sampled(tmp_path):
    sampler, scorer = ScriptedSampler(lambda *_: "Answer: 4"), FunctionScorer(lambda request: 1)
    (tree,) = grow(make_team(tmp_path, cleans_math=True), (1, 1), sampler=sampler, scorer=scorer)
    assert (tree.leaves[0].context, scorer.requests[0].response) == ("4", "4")
    assert [bytes(node.token_ids) for node in tree.nodes] == [b"Answer: 4"] * 2


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 120), st.integers(40, 200), st.none() | st.integers(1, 20))
def test_context_is_cut_no_more_than_the_response_needs(duo, length, max_len, max_new_tokens):
    sampler, actor, question = ScriptedSampler(numbers, max_len), duo.roles[1], make_question()
    plan = "".join(chr(0x4E00 + index) for index in range(length))
    posed = opening_prompt(actor, question, {"reasoner": plan}, sampler, Sampling(max_new_tokens))
    owed = max_new_tokens or (max_len - len("Act.\nProblem:\nQ1") + 1) // 2
    assert posed.prompt.room >= owed
    assert plan.endswith(posed.context)
    assert posed.context_cut == (posed.context != plan)
    if posed.context_cut and posed.context:
        assert posed.prompt.room == owed


def test_a_question_is_never_cut(duo):
    sampler, question = ScriptedSampler(numbers, max_len=50), make_question(text="x" * 30)
    assert tokens_needed(question, duo, sampler, Sampling(5)) == 50
    with pytest.raises(InputError, match="set:1 leaves role 'reasoner' no room"):
        grow(duo, (1, 1), [make_question(text="x" * 60)], sampler=sampler)


def test_faults_surface_and_never_hang(duo):
    class Forgetful(ScriptedSampler):
        def submit(self, turns):
            pass

    with pytest.raises(RuntimeError, match="idle with 2 messages"):
        grow(duo, (2, 4), sampler=Forgetful(numbers))
    with pytest.raises(ZeroDivisionError):
        grow(duo, (2, 4), scorer=FunctionScorer(lambda request: 1 / 0))
    assert grow(duo, (2, 4), []) == []

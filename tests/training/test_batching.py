"""No row is lost to batch arithmetic, and no prompt to the feed."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c3.training.scoring import ErrorWatch
from c3.verifiers.base import Verdict
from openrlhf.settings import Settings, updated
from openrlhf.trainer.batch_feed import BatchFeed, Position
from openrlhf.trainer.ppo_trainer_plugins import Group
from openrlhf.trainer.ppo_utils.batch_plan import Capacity, make_row, optimizer_batches, plan_updates
from openrlhf.trainer.ppo_utils.dynamic_filtering import NothingPassesError
from openrlhf.utils.errors import StopTraining


@given(
    groups=st.lists(
        st.tuples(st.integers(1, 9), st.lists(st.integers(1, 6), min_size=1, max_size=5)), min_size=1, max_size=5
    ),
    size=st.none() | st.integers(1, 9),
    epochs=st.integers(1, 2),
    capacity=st.builds(Capacity, st.integers(1, 3), st.integers(1, 40), st.none() | st.integers(1, 4), st.booleans()),
)
def test_every_row_is_trained_once_an_epoch_and_ranks_stay_in_step(groups, size, epochs, capacity):
    lengths = [(group, prompt, response) for group, (prompt, responses) in enumerate(groups) for response in responses]
    rows = [make_row([group] * prompt, [100 + n] * response) for n, (group, prompt, response) in enumerate(lengths)]
    batches = optimizer_batches(rows, size, epochs, seed=0)
    plans = plan_updates(batches, capacity, contributes=lambda row: row.sequences[0, -1] % 3 > 0)

    seen = Counter()
    for batch, steps in zip(batches, zip(*plans, strict=True), strict=True):
        assert len({len(step.micro_batches) for step in steps}) == 1
        assert {(step.rows, step.tokens) for step in steps} == {
            (len(batch), sum(int(r.action_mask.sum()) for r in batch))
        }
        for micro_batch in (m for step in steps for m in step.micro_batches if m.rows):
            assert micro_batch.rows <= (capacity.max_rows or len(rows))
            seen.update(micro_batch.experience.sequences.max(dim=1).values.tolist())
    assert seen == {100 + n: epochs for n in range(len(rows)) if (100 + n) % 3}


def feed(scores, position=None, **flags):
    settings = {"train.seed": 0, "train.num_episodes": 2, "rollout.batch_size": 3}
    made = BatchFeed(
        updated(Settings(), settings | {name.replace("__", "."): value for name, value in flags.items()}),
        lambda epoch: [(epoch, n) for n in range(len(scores))],
        lambda _, prompts, seed: [Group([], [], scores[n], (epoch, n, seed)) for epoch, n in prompts],
        position or Position(),
    )
    return [([group.source for group in batch.groups], after) for batch, after in iter(made.next, None)]


@given(passes=st.lists(st.booleans(), min_size=1, max_size=12).filter(any), at_once=st.none() | st.integers(1, 5))
def test_filtering_trains_on_each_passing_prompt_once_an_epoch_wherever_it_resumes(passes, at_once):
    scores = [[0.0, 1.0] if passing else [0.4, 0.4] for passing in passes]
    flags = {"algo__dynamic_filtering_enable": True, "rollout__vllm_generate_batch_size": at_once}
    batches = feed(scores, **flags)
    trained_on = sorted((epoch, n) for sources, _ in batches for epoch, n, _ in sources)
    assert trained_on == [(epoch, n) for epoch in (0, 1) for n, passing in enumerate(passes) if passing]
    for done, (_, position) in enumerate(batches, 1):
        assert feed(scores, position, **flags) == batches[done:]


def test_fewer_prompts_than_a_batch_are_trained_on_and_max_steps_repeats_them():
    assert [len(sources) for sources, _ in feed([[1.0]] * 2)] == [2, 2]
    assert [len(sources) for sources, _ in feed([[1.0]] * 4, max_steps=5)] == [3, 1, 3, 1, 3]


def test_filtering_that_passes_nothing_stops_with_a_message():
    with pytest.raises(NothingPassesError, match="0.4"):
        feed([[0.4, 0.4]] * 4, algo__dynamic_filtering_enable=True, max_steps=100)


def test_a_few_errors_pass_and_many_stop_the_run_naming_the_cause():
    watch, right, failed = ErrorWatch(0.25), Verdict(1.0, "correct"), Verdict.error("the judge is away")
    watch.add([right] * 60)
    watch.add([right, failed, failed])
    with pytest.raises(StopTraining, match="the judge is away"):
        watch.add([right] + [failed] * 20)


def test_one_bad_prompt_in_a_draw_of_one_stops_nothing():
    watch, right, failed = ErrorWatch(0.25), Verdict(1.0, "correct"), Verdict.error("this row is broken")
    watch.add([failed] * 4, per_prompt=4)
    watch.add([right] * 44, per_prompt=4)
    watch.add([failed] * 4, per_prompt=4)
    with pytest.raises(StopTraining, match="failed on 20 of the last 64"):
        watch.add([failed] * 12, per_prompt=4)


def test_a_broken_verifier_stops_a_run_of_one_large_group_a_step():
    watch, failed = ErrorWatch(0.25), Verdict.error("the judge is away")
    watch.add([failed] * 64, per_prompt=64)
    with pytest.raises(StopTraining, match="failed on 128 of the last 128"):
        watch.add([failed] * 64, per_prompt=64)

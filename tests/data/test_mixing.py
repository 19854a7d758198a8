from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.data.mixing import Mix
from c3.errors import InputError

SETS = {"a": ["a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"], "b": ["b0", "b1", "b2"]}
EVEN = {"a": 1.0, "b": 1.0}


def test_concat_without_shuffling_is_file_order():
    assert Mix("concat", EVEN, 42, False).epoch(SETS, 3, 7) == SETS["a"] + SETS["b"]


def test_interleave_is_one_mix_and_merge_epoch_a_new_one_each_epoch():
    interleave, merge = Mix("interleave", EVEN, 42, False), Mix("merge_epoch", EVEN, 42, False)
    assert interleave.epoch(SETS, 0, 0) == interleave.epoch(SETS, 1, 5) == merge.epoch(SETS, 0, 0)
    assert merge.epoch(SETS, 1, 0) != merge.epoch(SETS, 0, 0)
    assert Mix("interleave", EVEN, 43, False).epoch(SETS, 0, 0) != interleave.epoch(SETS, 0, 0)


def test_merge_epoch_repeats_the_rows_of_a_small_set_equally_often():
    seen = Counter(row for index in range(3) for row in Mix("merge_epoch", EVEN, 42, True).epoch(SETS, index, 0))
    assert [seen[row] for row in SETS["b"]] == [8, 8, 8]


def test_the_shuffle_depends_on_the_epoch_and_both_seeds():
    settings = [(42, 0, 0), (42, 1, 0), (42, 0, 1), (43, 0, 0)]
    orders = {tuple(Mix("concat", EVEN, mix_seed, True).epoch(SETS, index, seed)) for mix_seed, index, seed in settings}
    assert len(orders) == 4


def test_absurd_weights_are_refused():
    with pytest.raises(InputError, match="these weights make an epoch"):
        Mix("interleave", {"a": 1e-12, "b": 1}, 42, False).epoch(SETS, 0, 0)


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.sampled_from("abc"), st.tuples(st.integers(1, 30), st.floats(0.1, 5)), min_size=1),
    st.sampled_from(["interleave", "merge_epoch"]),
    st.booleans(),
    st.integers(0, 9),
)
def test_an_epoch_has_every_row_keeps_to_the_weights_and_is_repeatable(sets, mode, reshuffle, index):
    rows = {name: [(name, n) for n in range(size)] for name, (size, _) in sets.items()}
    weights = {name: weight for name, (_, weight) in sets.items()}
    mix = Mix(mode, weights, 42, reshuffle)
    epoch = mix.epoch(rows, index, 0)
    assert epoch == mix.epoch(rows, index, 0)
    assert len(epoch) == len(mix.epoch(rows, 0, 1))
    assert set(epoch) == {row for one_set in rows.values() for row in one_set}
    for name, count in Counter(name for name, _ in epoch).items():
        assert count == pytest.approx(len(epoch) * weights[name] / sum(weights.values()), abs=1.5)


@pytest.mark.parametrize(("mode", "is_fixed"), [("concat", True), ("interleave", True), ("merge_epoch", False)])
def test_a_capped_epoch_has_the_same_rows_unless_it_is_mixed_anew(mode, is_fixed):
    mix, sets = Mix(mode, {"a": 1, "b": 1}, 42, True), {"a": range(50), "b": range(50, 100)}
    first, second = (mix.epoch(sets, index, 0, 20) for index in (0, 1))
    assert len(first) == len(second) == 20 and first != second and (set(first) == set(second)) == is_fixed

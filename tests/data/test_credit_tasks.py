"""The generated tasks on which credit matters: they can be solved, and not without their first decision."""

from collections import Counter, defaultdict

import pytest

from c3.data.generators import generate_rows
from c3.data.generators.parcels import RECEIPTS, REFUSED, find, label, send
from c3.data.generators.team_games import DEPOTS, TOWNS, depot_of
from c3.mas.team import load_team
from c3.tasks.loading import load_task


def rows(name, split="test", count=6000):
    return list(generate_rows(name, count=count, seed=0, split=split, options={}))


def best_success(found, columns):
    """Of any rule that sees only these columns. It is fitted to the rows themselves, so it errs upward."""
    answers = defaultdict(Counter)
    for row in found:
        answers[tuple(row[column] for column in columns)][row["answers"][0]] += 1
    return sum(max(seen.values()) for seen in answers.values()) / len(found)


@pytest.mark.parametrize(("name", "ceiling"), [("scout", 1 / 6), ("relay", 1 / 2)])
def test_later_roles_cannot_do_without_the_first(name, ceiling):
    first, *later = load_team(load_task(name)).roles
    seen = ["prompt", *(column for role in later for column in role.private)]
    assert best_success(rows(name), [*seen, *first.private]) == 1
    assert ceiling < best_success(rows(name), seen) < ceiling + 0.06


def test_a_delivery_needs_all_three_calls():
    team = load_team(load_task("parcels"))
    assert team.most_messages == 4  # A wasted first call leaves one `send`, with no town known.
    tickets = {row["prompt"].split("ticket ")[1].partition(".")[0]: row["answers"][0] for row in rows("parcels")}
    for ticket, receipt in tickets.items():
        sent = {depot: send(find(ticket), depot) for depot in DEPOTS}
        assert sent == dict.fromkeys(DEPOTS, REFUSED) | {depot_of(label(find(ticket))): receipt}
        assert {label(ticket), send(ticket, DEPOTS[0])} == {REFUSED}
    assert max(Counter(depot_of(label(find(ticket))) for ticket in tickets).values()) < 0.35 * len(tickets)
    assert set(tickets.values()) == set(RECEIPTS) and set(map(depot_of, TOWNS)) == set(DEPOTS)


@pytest.mark.parametrize(("name", "column"), [("scout", "clue"), ("relay", "prompt"), ("parcels", "prompt")])
def test_the_splits_share_nothing(name, column):
    train, test = ({row[column] for row in rows(name, split, 1000)} for split in ("train", "test"))
    assert len(test) > 50 and not train & test

"""Whatever a release offered is still offered. Each interface_COMMIT.json was written by that commit's own code."""

import json
from pathlib import Path

import pytest

from support import interface

RELEASES = sorted(Path(__file__).parent.glob("interface_*.json"))


@pytest.fixture(scope="module")
def today():
    return interface.describe()


def accepts_every_old_call(old, new):
    """A parameter keeps its name, place and default, and a new one is optional."""
    by_name = {name: (kind, default) for name, kind, default in new}
    in_place = [[name for name, kind, _ in parameters if kind.startswith("POSITIONAL")] for parameters in (old, new)]
    added = [(kind, default) for name, kind, default in new if name not in [each[0] for each in old]]
    return (
        in_place[1][: len(in_place[0])] == in_place[0]
        and all(name in by_name and by_name[name][0] in (kind, "POSITIONAL_OR_KEYWORD") for name, kind, _ in old)
        and all(default in ("required", by_name[name][1]) for name, _, default in old)
        and all(default != "required" or kind.startswith("VAR") for kind, default in added)
    )


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_released_call_still_binds(today, release):
    released, now = json.loads(release.read_text())["signatures"], today["signatures"]
    assert len(released) > 30
    assert [
        name for name, old in released.items() if name not in now or not accepts_every_old_call(old, now[name])
    ] == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_released_name_flag_route_and_key_is_still_there(today, release):
    released, now = json.loads(release.read_text())["facts"], today["facts"]
    assert "POST /get_reward" in released["c3 serve routes"] and "trainer --rollout.batch_size" in released
    assert released.keys() - now.keys() == set()
    assert {name: lost for name, facts in released.items() if (lost := set(facts) - set(now[name]))} == {}


@pytest.mark.parametrize(
    ("changed", "is_compatible"),
    [
        (lambda a, b=1, c=2, *more, d=3, e=4: 0, True),
        (lambda a=0, b=1, d=3: 0, True),
        (lambda a, c=2, b=1, *, d=3: 0, False),
        (lambda a, b=2, *, d=3: 0, False),
        (lambda a, b=1, *, d=3, e: 0, False),
        (lambda a, b=1, /, *, d=3: 0, False),
        (lambda a, b=1: 0, False),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(changed, is_compatible):
    old = interface.parameters(lambda a, b=1, *, d=3: 0)
    assert accepts_every_old_call(old, interface.parameters(changed)) == is_compatible

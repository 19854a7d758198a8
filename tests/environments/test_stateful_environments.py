"""TRL classes, OpenRLHF agent files and Gym games: their contracts, forks and failures."""

import asyncio
import os
import random
import signal
from dataclasses import replace

import pytest

from c3.environments.base import Start
from c3.errors import InputError, ProviderError
from support.episodes_by_hand import QUESTION, USER_FILES, have_ended, opened, result_of, says, started, wait_until

AWKWARD = USER_FILES / "awkward.py"
CLASSES = {name: f"{AWKWARD}:{name}" for name in ("Dice", "Locked", "Unseeded", "Unforkable", "OnDisk", "Broken")}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    classes = CLASSES | {"Counter": f"{USER_FILES}/trl_counter.py:Counter"}
    with opened(tmp_path_factory.mktemp("task"), environment_factory=classes, tool_timeout=1, failure_reward=-2) as one:
        yield one


def question_for(name, **row):
    return replace(QUESTION, row={"environment": name, **row})


async def roll(episode):
    return (await result_of(episode, "roll")).content


def test_a_row_picks_its_class_whose_public_methods_are_the_tools(awkward):
    def names(environment):
        return [schema["function"]["name"] for schema in awkward.tools(question_for(environment), "agent")]

    assert (names("Dice"), names("Counter")) == (["fail", "roll"], ["increment"])
    assert awkward.gives_rewards and not awkward.takes_every_message
    with pytest.raises(InputError, match="set:1 must name one of"):
        names("Dise")


def test_episodes_of_one_seed_agree_however_they_interleave(awkward):
    async def play():
        first, second, other = [await started(awkward, seed, question_for("Dice")) for seed in (1, 1, 2)]
        ahead = [await roll(first), await roll(other), await roll(first)]
        assert [await roll(second), await roll(second)] == ahead[::2] and ahead[0] != ahead[1]
        assert (await first.finish()).reward == 0.5

    asyncio.run(play())


@pytest.mark.parametrize("name", ["Dice", "Locked", "OnDisk"])
def test_every_fork_goes_on_as_an_unforked_episode_would(awkward, tmp_path, name):
    async def play():
        question, choices = question_for(name, folder=str(tmp_path)), random.Random(0)
        straight = await started(awkward, 5, question)
        expected = [await roll(straight) for _ in range(12)]
        branches = {await started(awkward, 5, question): 0}
        for _ in range(12):
            episode = choices.choice(list(branches))
            if choices.random() < 0.4:
                branches[await episode.fork()] = branches[episode]
            else:
                assert await roll(episode) == expected[branches[episode]]
                branches[episode] += 1
        assert len(branches) > 2

    asyncio.run(play())


def test_what_cannot_be_replayed_is_copied_and_what_cannot_be_copied_either_is_refused(awkward):
    async def play():
        unseeded, unforkable = [await started(awkward, 0, question_for(name)) for name in ("Unseeded", "Unforkable")]
        before = await roll(unseeded)
        assert (await roll(await unseeded.fork())).startswith(before[:-1])
        await roll(unforkable)
        with pytest.raises(InputError, match=r"cannot be copied \(.*lock.*a replay differed at step 1"):
            await unforkable.fork()

    asyncio.run(play())


@pytest.mark.parametrize(("how", "status"), [("exit", "crashed"), ("hang", "timeout")])
def test_after_a_fatal_call_the_episode_goes_on_from_the_state_before_it(awkward, how, status):
    async def play():
        hurt, whole = [await started(awkward, 3, question_for("Dice")) for _ in range(2)]
        assert await roll(hurt) == await roll(whole)
        assert (await result_of(hurt, "fail", how=how)).status == status
        twin = await hurt.fork()
        assert await roll(hurt) == await roll(twin) == await roll(whole)
        assert await hurt.finish() == await whole.finish()

    asyncio.run(play())


def test_a_model_cannot_turn_a_low_reward_into_an_error(awkward, caplog):
    async def play():
        lost, idle = [await started(awkward, 0, question_for("Unseeded")) for _ in range(2)]
        await roll(lost)
        await result_of(lost, "fail", how="exit")
        assert (await result_of(lost, "roll")).content == "Error: the environment was lost"
        return await lost.finish(), await idle.finish()

    for ending in asyncio.run(play()):
        assert ending.reward == -2 and ending.logs == {"environment_failed": 1}
    assert "ZeroDivisionError" in caplog.text and "a replay differed" in caplog.text


def test_a_reset_that_fails_is_an_error(awkward):
    with pytest.raises(ProviderError, match="no server"):
        asyncio.run(started(awkward, 0, question_for("Broken")))


def test_a_gym_class(tmp_path):
    closed = tmp_path / "closed"

    async def play(source):
        episode = source.open(replace(QUESTION, row={"answer": "7", "episode_seed": 4}), 99)
        assert await episode.reset("") == Start("\n\nseed 4, answer 7")
        step = await episode.step(says("3"))
        assert (step.observation, step.reward, step.done) == ("total 3\nGo on.", 0.5, False)
        assert (await episode.step(says("where"))).observation == "here"
        pid = int((tmp_path / "pid").read_text())
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: have_ended([pid]))
        assert (await episode.step(says("where"))).observation == "here"
        pid = int((tmp_path / "pid").read_text())
        stalled, confused = await episode.fork(), await episode.fork()
        assert (await stalled.finish()).reward == -1
        await stalled.close()
        assert (await confused.step(says("three"))).done and (await confused.finish()).reward == -1
        step = await episode.step(says("7"))
        assert (step.observation, step.done, step.truncated) == ("total 10", True, True)
        assert (await episode.finish()).reward == 0
        for _ in range(2):
            await episode.close()
        wait_until(lambda: closed.exists() and have_ended([pid]))

    with opened(tmp_path, gym=f"{AWKWARD}:Game", gym_options={"folder": str(tmp_path)}, failure_reward=-1) as source:
        assert source.gives_rewards and source.takes_every_message
        asyncio.run(play(source))


@pytest.mark.slow
def test_trl_reward_functions_see_the_completion_and_add_to_get_reward(tmp_path):
    async def play(source):
        episode = await started(source)
        await result_of(episode, "increment", step=5)
        assert (await episode.step(says("x" * 10))).observation is None
        return await episode.finish()

    file = USER_FILES / "trl_counter.py"
    keys = {"environment_factory": f"{file}:Counter", "reward_funcs": f"{file}:brevity", "reward_weights": [2]}
    with opened(tmp_path, **keys) as source:
        ending = asyncio.run(play(source))
    assert ending.reward == pytest.approx(0.5 - 0.2) and ending.logs["brevity"] == -0.1


@pytest.mark.slow
def test_an_agent_file(tmp_path):
    async def play(source):
        episode = source.open(QUESTION, 0)
        start = await episode.reset("<prompt>")
        assert start.joins == "raw" and start.observation.endswith("\n<prompt>")
        first = await episode.step(says("ab"))
        assert first.raw and "More, 7." in first.observation and not first.done
        twin = await episode.fork()
        assert first.reward == pytest.approx(0.05) and (await twin.step(says(""))).done
        ending = await twin.finish()
        assert ending.reward == 0 and ending.score == pytest.approx(0.06)
        assert ending.logs["seen"] == len(f"{start.observation}ab<end>{first.observation}")

    with opened(tmp_path, agent_file=str(USER_FILES / "openrlhf_agent.py")) as source:
        asyncio.run(play(source))


@pytest.mark.slow
def test_a_gem_game_is_played_as_gem_plays_it(tmp_path):
    gem = pytest.importorskip("gem")
    name = "game:GuessTheNumber-v0-easy"

    async def play(source):
        for seed in range(5):
            game, episode = gem.make(name), source.open(QUESTION, seed)
            assert game.reset(seed)[0].strip() in (await episode.reset("")).observation
            for guess in (r"\boxed{2}", r"\boxed{7}", rf"\boxed{{{game.game_number}}}"):
                episode = await episode.fork()
                step, (observation, reward, done, *_) = await episode.step(says(guess)), game.step(guess)
                assert step.observation.startswith(observation) and (step.reward, step.done) == (reward, done)
                if done:
                    break
            assert step.reward == 1

    with opened(tmp_path, gym=name) as source:
        asyncio.run(play(source))


OWN_LOOP = """
from openrlhf.utils.agent import AgentExecutorBase
class AgentExecutor(AgentExecutorBase):
    async def execute(self): ...
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"environment_factory": f"{AWKWARD}:Unrewarding"}, "nothing gives a reward"),
        ({"gym": f"{AWKWARD}:Dice"}, "has no method 'step'"),
        ({"gym": f"{AWKWARD}:Game", "gym_options": {"size": 1}}, "unexpected keyword argument 'size'"),
        ({"gym": "game:GuessTheNumber-v0-eazy"}, "Did you mean 'game:GuessTheNumber-v0-easy'|does not import"),
        ({"agent_file": "own.py"}, "must extend MultiTurnAgentExecutor"),
        ({"agent_file": "own.py", "gym": "x"}, "can name no other"),
    ],
)
def test_what_could_not_be_played_is_refused_at_the_start(tmp_path, keys, message):
    (tmp_path / "own.py").write_text(OWN_LOOP)
    with pytest.raises(InputError, match=message):
        opened(tmp_path, **keys)

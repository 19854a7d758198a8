"""Questions, teams, engines and scorers whose behaviour a test spells out."""

import json
import random

from c3.data.question import Question
from c3.environments.base import ToolCall
from c3.mas.sampler import Prompt, Sample
from c3.mas.team import Team, load_roles
from c3.verifiers.base import Verdict, VerifierSpec

DUO = [
    {"role": "reasoner", "prompt": "Plan."},
    {"role": "actor", "prompt": "Act.", "depends_on": ["reasoner"], "with_answer": True},
]


def make_question(number=1, text=None, source="set", verifier="math", **row):
    messages = [{"role": "user", "content": text or f"Q{number}"}]
    return Question(f"{source}:{number}", source, messages, row, (VerifierSpec(verifier),))


def make_team(folder, roles=DUO, **options):
    path = folder / "roles.json"
    path.write_text(json.dumps(roles))
    return Team(load_roles(path), **options)


def verdict_of(reward, **info):
    if reward is None:
        return Verdict.error("the judge is down")
    return Verdict(reward, "correct" if reward >= 1 else "incorrect", info=info)


class ScriptedSampler:
    """`write(turn, index, rng)` gives each message. A character is a token, and one sample ends at a time."""

    def __init__(self, write, max_len=10_000):
        self.write, self.max_len = write, max_len
        self.queue, self.log = [], []

    def prompt(self, messages, chat=None, tools=(), data=()):
        text = "\n".join(message["content"] for message in messages)
        return Prompt(messages, text, list(text.encode()), self.max_len - len(text))

    def calls(self, prompt, sample):
        """A word that starts with `!` calls the tool of that name."""
        return tuple(ToolCall(word[1:]) for word in sample.text.split() if word.startswith("!"))

    def extend(self, prompt, sample, results=(), user=None):
        replies = [{"role": "tool", "content": result.content} for result in results]
        replies += [] if user is None else [{"role": "user", "content": user}]
        return self.prompt([*prompt.messages, {"role": "assistant", "content": sample.text}, *replies])

    def submit(self, turns):
        for turn in turns:
            self.log.append(("submit", turn))
            for index in range(turn.n):
                text = self.write(turn, index, random.Random(f"{turn.seed}/{index}"))
                self.queue.append((turn, Sample(turn.id, index, text, False, len(text), list(text.encode()))))

    def collect(self):
        if not self.queue:
            return []
        turn, sample = self.queue.pop(0)
        self.log.append(("end", turn))
        return [sample]

    @property
    def turns(self):
        return [turn for event, turn in self.log if event == "submit"]


class FunctionScorer:
    """`judge(request)` gives a verdict, a reward, or None for an error."""

    def __init__(self, judge):
        self.judge, self.requests = judge, []

    def score(self, requests):
        self.requests.extend(requests)
        results = map(self.judge, requests)
        return [result if isinstance(result, Verdict) else verdict_of(result) for result in results]

    def close(self):
        pass

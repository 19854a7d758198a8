"""Teaches a model the format of a task's messages, from demonstrations whose choices are no better than chance."""

from __future__ import annotations

import itertools
import random
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import torch
from compare_credit_loop import InProcessScorer, Optimizer, log_probs, task_plugin
from compare_credit_studies import TINY, Study
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LlamaConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    PreTrainedTokenizerFast,
    get_cosine_schedule_with_warmup,
)

from c3.data.generators.parcels import ANIMALS, RECEIPTS, REFUSED
from c3.data.generators.team_games import COLOURS, DEPOTS, GATES, GOODS, PACKINGS, SIZES, TOWNS, UNREADABLE
from c3.mas.rollout import grow_trees
from c3.mas.sampler import Sample, TokenSampler, Turn
from c3.mas.tree import Tree
from openrlhf.engine.protocol import Completion
from openrlhf.run_folder.files import atomic_folder
from openrlhf.settings.networks import Actor, ActorAdam
from openrlhf.trainer.ppo_utils.batch_plan import collate, make_row
from openrlhf.trainer.ppo_utils.turn_rows import as_turns, join_turns

MOODS = ("calm", "cold", "warm", "dry", "wet", "dark", "bright", "mild")
"""Words that decide nothing, as most words of a real message do not."""
WORDS = (*GATES, *COLOURS, *TOWNS, *GOODS, *SIZES, *PACKINGS, *ANIMALS, *RECEIPTS, *MOODS, UNREADABLE, REFUSED)
_HEEDS = 2 / 3  # how often a demonstration repeats its teammate's choice, and does not draw its own
_HABIT = 1 / 3  # how often it follows a fixed habit, and does not choose at random
_START, _END = "<|im_start|>", "<|im_end|>"
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def _named(words: Iterable[str], text: str) -> list[str]:
    return re.findall(rf"\b(?:{'|'.join(words)})\b", text)


def _remark(rng: random.Random) -> str:
    return f"The day is {rng.choice(MOODS)} and {rng.choice(MOODS)}."


def _heeding(choices: Sequence[str], text: str, rng: random.Random) -> str:
    return _named(choices, text)[-1] if rng.random() < _HEEDS else rng.choice(choices)


def _by_habit(choices: Sequence[str], cues: Sequence[str], cue: str, rng: random.Random) -> str:
    """A model that had learned to ignore the cue would take too long to see it again. No habit beats chance."""
    place = cues.index(cue)
    return choices[(2 * place + place // len(choices)) % len(choices)] if rng.random() < _HABIT else rng.choice(choices)


def _scout(role: str, seen: Sequence[str], rng: random.Random) -> str:
    if role == "writer":
        return f"The answer is {_heeding(COLOURS, seen[-1], rng)}."
    asked = _named(GATES, seen[-1])[0]
    gate = _by_habit(GATES, GATES, asked, rng)
    colour = _named(COLOURS, seen[-1])[GATES.index(gate)]
    return f"{_remark(rng)} You ask for {asked}. I went {gate} and saw {gate} {colour}."


def _terse_scout(role: str, seen: Sequence[str], rng: random.Random) -> str:
    """A pretrained model needs no habit, and each of its tokens takes a hundred times as long."""
    if role == "writer":
        return _heeding(COLOURS, seen[-1], rng)
    return " ".join(rng.choice(list(zip(GATES, _named(COLOURS, seen[-1]), strict=True))))


def _relay(role: str, seen: Sequence[str], rng: random.Random) -> str:
    if role == "driver":
        return f"The answer is {_heeding(DEPOTS, seen[-1], rng)}."
    town = _named((*TOWNS, UNREADABLE), seen[-1])[0]
    heeds = role == "checker" and (town == UNREADABLE or rng.random() < 1 / 2)
    depot = _heeding(DEPOTS, seen[-1], rng) if heeds else _by_habit(DEPOTS, TOWNS, town, rng)
    return f"{_remark(rng)} I read {town}. Take it {depot}."


def _parcels(role: str, seen: Sequence[str], rng: random.Random) -> str:
    question, *results = seen
    if not results:
        return f'{_remark(rng)} <call>find(ticket="{" ".join(_named(WORDS, question))}")</call>'
    if len(results) == 1:
        return f'{_remark(rng)} <call>label(parcel="{results[0]}")</call>'
    if len(results) == 2:
        depot = _by_habit(DEPOTS, TOWNS, results[1], rng)
        return f'It goes to {results[1]}. <call>send(depot="{depot}", parcel="{results[0]}")</call>'
    return f"The answer is {results[2]}."


Demonstration = Callable[[str, Sequence[str], random.Random], str]
"""Takes the role, and what the user and the tools have said."""
DEMONSTRATIONS: dict[str, Demonstration] = {
    "scout": _scout,
    "terse": _terse_scout,
    "relay": _relay,
    "parcels": _parcels,
}


class Demonstrator(TokenSampler):
    """Plays through the trainer's own episode loop, so its prompts are those that the model will get."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, write: Demonstration) -> None:
        super().__init__(tokenizer, {}, max_len=4096)
        self._write, self._written = write, list[Sample]()

    def submit(self, turns: Sequence[Turn]) -> None:
        for turn in turns:
            seen = [message["content"] for message in turn.prompt.messages if message["role"] in ("user", "tool")]
            rng = random.Random(turn.seed)
            for index in range(turn.n):
                ids = self.tokenizer.encode(self._write(turn.role, seen, rng) + _END, add_special_tokens=False)
                self._written.append(self._sample(Completion(turn.id, index, ids, False), ()))

    def collect(self) -> list[Sample]:
        written, self._written = self._written, []
        return written


def demonstrations(task: str, write: Demonstration, tokenizer: PreTrainedTokenizerBase, count: int) -> list[Tree]:
    plugin, services = task_plugin(task, [])
    questions = list(itertools.islice(itertools.cycle(plugin.data.epoch(0, 0)), count))
    with closing(services):
        sampler, opened = Demonstrator(tokenizer, write), services.open(repeatable=True)
        return grow_trees(questions, plugin.team, (1,), sampler, InProcessScorer(), plugin.sampling, 0, opened)


def _tokenizer(texts: Iterable[str]) -> PreTrainedTokenizerBase:
    """Each of the task's words is one token together with the fixed phrase after it. Any other text is bytes."""
    backend = Tokenizer(models.BPE())
    flags = [f"{gate} {colour}" for gate in GATES for colour in COLOURS]  # Two layers learn to look these up quickly.
    words = pre_tokenizers.Split(Regex(rf"\b(?:{'|'.join([*flags, *WORDS])})\b"), "merged_with_next")
    backend.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    backend.decoder = decoders.ByteLevel()
    pieces = [piece for text in texts for piece in re.split(r"<\|im_(?:start|end)\|>", text)]
    trainer = trainers.BpeTrainer(
        special_tokens=[_START, _END], initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    backend.train_from_iterator(pieces, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=_END, pad_token=_END, chat_template=_TEMPLATE)


def _tiny(task: str, write: Demonstration) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    bytewise = _tokenizer([])
    nodes = [node for tree in demonstrations(task, write, bytewise, 200) for node in tree.nodes]
    tokenizer = _tokenizer(str(bytewise.decode(node.prompt_ids + node.token_ids)) for node in nodes)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=96,
        intermediate_size=192,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=1024,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    model = AutoModelForCausalLM.from_config(config)
    # With the usual small embeddings, the warm-up drowns the words that it has no use for, and RL needs them.
    torch.nn.init.normal_(model.get_input_embeddings().weight)
    return model, tokenizer


def warm_up(study: Study, folder: Path) -> None:
    task, name, write = study.task, study.model, DEMONSTRATIONS[study.demonstration]
    updates, episodes, rate = study.warm_up
    torch.manual_seed(0)
    if name == TINY:
        model, tokenizer = _tiny(task, write)
    else:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name)
    trees = demonstrations(task, write, tokenizer, min(updates * episodes, 4096))
    rows = [join_turns(as_turns([make_row(node.prompt_ids, node.token_ids) for node in tree.nodes])) for tree in trees]
    optimizer = Optimizer(model, Actor(adam=ActorAdam(lr=rate)))
    schedule, rng = get_cosine_schedule_with_warmup(optimizer.adam, updates // 10, updates), random.Random(0)
    for _ in range(updates):
        batch = collate([row for episode in rng.sample(rows, episodes) for row in episode])
        optimizer.step(-log_probs(model, batch).sum() / episodes)
        schedule.step()
    with atomic_folder(folder) as new:
        tokenizer.save_pretrained(new)
        model.save_pretrained(new)

"""Real chat templates, read from the installed TRL, on a tiny tokenizer that has their markup as tokens."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from c3.mas.sampler import Sampling, TokenSampler, Turn
from openrlhf.engine.protocol import Completion

FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
PLAIN_TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
_SPECIAL = re.compile(r'<[|\uff5c][\w\u2581"]+[|\uff5c]?>|<\w+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]|</assistant>')
_MERGES = [("h", "e"), ("l", "o"), ("he", "l"), ("hel", "lo")]
LOOKUP = {
    "type": "function",
    "function": {
        "name": "lookup",
        "description": "Finds a value.",
        "parameters": {
            "type": "object",
            "properties": {
                "key": {"type": "string", "description": "What to find."},
                "limit": {"type": "integer", "description": "How many."},
            },
            "required": ["key"],
        },
    },
}


def tokenizer_for(template):
    """Bytes and a few merges, so that "hel" and "lo" come back as one token if they are tokenised again."""
    symbols = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *(left + right for left, right in _MERGES)]
    backend = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(symbols)}, merges=_MERGES))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<s>", "</s>", *sorted(set(_SPECIAL.findall(template or "")))])
    backend.add_tokens([AddedToken(tag, normalized=False) for tag in PLAIN_TAGS])
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template)


class Dictation:
    """An engine that samples what it is told to."""

    def submit(self, requests):
        (self.request,) = requests

    def collect(self):
        return [Completion(self.request.id, 0, self.ids, self.truncated)]


@cache
def sampler_for(name):
    template = name and (FOLDER / f"{name}.jinja").read_text()
    return TokenSampler(tokenizer_for(template), {"agent": Dictation()}, 100_000)


def encode(sampler, *pieces):
    return [number for piece in pieces for number in sampler.tokenizer.encode(piece, add_special_tokens=False)]


def say(sampler, prompt, *pieces, truncated=False, stop=()):
    """The sample whose tokens are those of each piece in turn."""
    engine = sampler.engines["agent"]
    engine.ids, engine.truncated = encode(sampler, *pieces), truncated
    sampler.submit([Turn(0, "agent", prompt, 1, Sampling(stop=stop), 0)])
    return sampler.collect()[0]

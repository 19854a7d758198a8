"""How messages become a prompt, where a task or a role does not leave that to the model's tokenizer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from c3.data.paths import find_path, missing_file
from c3.data.text import read_lines
from c3.errors import InputError
from c3.tasks.documents import read_document

_LONGEST_LINE = 2**20
_OUR_OWN_ARGUMENTS = (
    "conversation messages chat_template add_generation_prompt continue_final_message tokenize padding truncation "
    "max_length return_tensors return_dict return_assistant_tokens_mask tokenizer_kwargs"
).split()


@dataclass(frozen=True)
class Chat:
    template: str | None = None
    """None is the tokenizer's own."""
    kwargs: Mapping[str, object] = field(default_factory=dict, hash=False)
    file: Path | None = field(default=None, compare=False)

    def over(self, base: Chat | None) -> Chat:
        """With whatever this leaves open taken from `base`."""
        source = self if self.template or base is None else base
        return Chat(source.template, {**(base.kwargs if base else {}), **self.kwargs}, source.file)


def load_chat(template_file: str | None, kwargs: Mapping[str, object] | None, folder: Path) -> Chat | None:
    """None if neither is given. The file holds Jinja, or JSON with the key `chat_template`."""
    for name in (name for name in kwargs or {} if name in _OUR_OWN_ARGUMENTS):
        raise InputError(f"'{name}' is not for a template to take; the trainer sets it", field="chat_template_kwargs")
    if template_file is None:
        return Chat(kwargs=dict(kwargs)) if kwargs else None
    file = find_path(template_file, folder)
    if file is None:
        raise missing_file(template_file[:200], folder, "chat_template")
    try:
        if file.suffix.lower() == ".json":
            document = read_document(file)
            template = document.get("chat_template") if isinstance(document, dict) else None
        else:
            template = "".join(read_lines(file, _LONGEST_LINE))
    except InputError as error:
        raise error.at(file) from None
    if not isinstance(template, str) or "messages" not in template:
        raise InputError("it holds no chat template, which is Jinja text that reads `messages`", file=file)
    return Chat(template, dict(kwargs or {}), file)

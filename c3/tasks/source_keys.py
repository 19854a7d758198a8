from __future__ import annotations

from c3.tasks.keys import Section, Text


class SourceKeys(Section):
    data_sources: dict[Text, object] = {}
    accuracy_from: Text | None = None

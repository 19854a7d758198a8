"""The building blocks of a task file's keys."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"it should be a number, not {str(value).lower()}")
    return value


Text = Annotated[str, Field(min_length=1)]
Number = Annotated[float, BeforeValidator(_not_a_switch)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_not_a_switch)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_a_switch)]
NotNegative = Annotated[float, Field(ge=0), BeforeValidator(_not_a_switch)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    def given(self) -> set[str]:
        """The keys that the file sets to something other than their default."""
        fields = type(self).model_fields
        return {key for key in self.model_fields_set if getattr(self, key) != fields[key].default}

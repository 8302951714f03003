"""The bodies of /predict, as the OpenAPI docs show them."""

from typing import Any

from pydantic import BaseModel, Field


class Question(BaseModel, extra="forbid"):
    texts: list[str | list[str]] = Field(
        description="Strings; or arrays of them, for a model of pairs or of joined columns.",
        examples=[["A joy from start to finish."]],
        fail_fast=True,
    )
    point: str | None = Field(None, description="paper, fast or full.", examples=["fast"])
    explain: bool = Field(False, description="Add each step's answer beside its threshold.")


class Row(BaseModel):
    label: str | list[str]
    confidence: float
    route: str
    layers: int
    truncated: bool
    probabilities: dict[str, float]
    steps: list[dict[str, Any]] | None = None


class Reply(BaseModel):
    model: str
    point: str
    predictions: list[Row]


class Problem(BaseModel):
    detail: str

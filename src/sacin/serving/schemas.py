"""The bodies of /predict, as the OpenAPI docs show them."""

from pydantic import BaseModel, Field

from sacin.runtime.predictions import Prediction


class Question(BaseModel, extra="forbid"):
    texts: list[str | list[str]] = Field(
        description="Strings; or arrays of them, for a model of pairs or of joined columns.",
        examples=[["A joy from start to finish."]],
        fail_fast=True,
    )
    point: str | None = Field(None, description="paper, fast or full.", examples=["fast"])
    explain: bool = Field(False, description="Add each step's answer beside its threshold.")


class Reply(BaseModel):
    model: str
    point: str
    predictions: list[Prediction]


class Problem(BaseModel):
    detail: str

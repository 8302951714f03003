"""What people call their columns, in lower case."""

from collections.abc import Iterable

LABEL = ("label", "labels", "class", "category", "target", "intent", "sentiment", "标签", "类别")
TEXT = (
    "text",
    "sentence",
    "review",
    "content",
    "message",
    "comment",
    "body",
    "text_a",
    "文本",
    "内容",
)
PAIRS = (("text_a", "text_b"), ("sentence1", "sentence2"), ("premise", "hypothesis"))
SUBJECT = ("subject", "title", "headline", "标题")
BODY = ("body", "description", "message", "content", "内容", "正文")
_USUAL = {"id", *LABEL, *TEXT, *SUBJECT, *BODY, *(pair[0] for pair in PAIRS)}


def has_usual_name(cells: Iterable[str]) -> bool:
    return any(cell.strip().casefold() in _USUAL for cell in cells)

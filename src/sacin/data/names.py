"""What people call their columns, in lower case."""

from collections.abc import Iterable

LABEL = ["label", "labels", "class", "category", "target", "intent", "sentiment", "cats"]
LABEL += ["标签", "类别"]
TEXT = ["text", "sentence", "review", "content", "message", "comment", "body", "text_a"]
TEXT += ["文本", "内容"]
PAIRS = [("text_a", "text_b"), ("sentence1", "sentence2"), ("premise", "hypothesis")]
SUBJECT = ["subject", "title", "headline", "标题"]
BODY = ["body", "description", "message", "content", "内容", "正文"]
ANY_TEXT = {*TEXT, *BODY, *(pair[0] for pair in PAIRS)}
USUAL = {"id", *LABEL, *SUBJECT, *ANY_TEXT}


def folded(cells: Iterable[str]) -> set[str]:
    return {cell.strip().casefold() for cell in cells} - {""}

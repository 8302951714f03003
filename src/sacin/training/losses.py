"""Losses for one label a row or for several. The shape of `classes` says which."""

import torch
import torch.nn.functional as F
from torch import Tensor


def as_choices(logits: Tensor, classes: Tensor) -> Tensor:
    """Reshape logits to (rows, choices, options), as `sacin.task` describes choices."""
    logits = logits.float()
    return logits[:, None] if classes.ndim == 1 else F.pad(logits[..., None], (1, 0))


def least_sure(logits: Tensor, classes: Tensor) -> Tensor:
    """The logits of each row's most uncertain choice."""
    choices = as_choices(logits, classes)
    return choices[torch.arange(len(choices)), choices.softmax(-1).amax(-1).argmin(-1)]


def decisions(logits: Tensor, classes: Tensor) -> Tensor:
    """Give the answers of these logits, in the shape of `classes`."""
    return as_choices(logits, classes).argmax(-1).view_as(classes).to(classes.dtype)


def for_all_labels(condition: Tensor) -> Tensor:
    return condition if condition.ndim == 1 else condition.all(1)


def cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """Give each row's cross-entropy, summed over its labels; zero if it is unlabelled."""
    wanted = classes.long().view(len(classes), -1)
    options = as_choices(logits, classes).mT
    return F.cross_entropy(options, wanted, ignore_index=-1, reduction="none").sum(1)


def divergence(logits: Tensor, teacher: Tensor, classes: Tensor) -> Tensor:
    """KL(teacher ‖ student), the mean over the rows."""
    student, wanted = (as_choices(x, classes).log_softmax(-1) for x in (logits, teacher.detach()))
    return F.kl_div(student, wanted, reduction="batchmean", log_target=True)

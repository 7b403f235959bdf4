"""Running a model in evaluation mode, whichever mode its owner has left it in.

In training mode, dropout would make a plan random, and tracking a clip would change the encoder's batch statistics.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import nn

Item = TypeVar("Item")
Method = TypeVar("Method", bound=Callable[..., Any])


@contextmanager
def evaluation_mode(model: nn.Module) -> Iterator[None]:
    """Turn off training mode and gradients for a while. Each part then gets its own mode back."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def evaluated(method: Method) -> Method:
    """Decorate a module's method, so that it runs under `evaluation_mode`."""

    @wraps(method)
    def run(model: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        with evaluation_mode(model):
            return method(model, *arguments, **keywords)

    return cast(Method, run)


def evaluated_items(model: nn.Module, items: Iterator[Item]) -> Iterator[Item]:
    """Yield items that are each computed under `evaluation_mode`. Between them, the model is as its owner has it."""
    while True:
        with evaluation_mode(model):
            item = next(items, None)
        if item is None:
            return
        yield item

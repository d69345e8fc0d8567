"""Gradient descent, and the moves between NumPy and torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from lsi_spark.errors import PlatformError
from lsi_spark.numerics.arrays import map_arrays


def choose_device(name: str) -> str:
    if name == "cuda" and not torch.cuda.is_available():
        raise PlatformError("device is cuda, but torch finds no GPU on the driver. Use device auto or cpu.")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


def to_torch(tree: Any, device: str = "cpu") -> Any:
    def convert(array: Any) -> torch.Tensor:
        dtype = np.int64 if array.dtype.kind == "i" else np.float32
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(device)

    with np.errstate(over="ignore"):
        return map_arrays(convert, tree)


def to_numpy(tree: Any) -> Any:
    return map_arrays(lambda tensor: tensor.detach().cpu().numpy().copy(), tree)


@contextmanager
def side_by_side(threads: int) -> Iterator[Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]]:
    """A parallel `map`. Several threads share out torch's own, and one does without. Its count is put back."""
    before = torch.get_num_threads()
    each = max(1, before // threads) if threads > 1 else 1
    try:
        torch.set_num_threads(each)
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(each,)) as pool:
            yield lambda work, items: list((pool.map if threads > 1 else map)(work, items))
    finally:
        torch.set_num_threads(before)


class Adam:
    """Adam over one flat vector. torch.optim takes longer to import than a small table takes to fill."""

    def __init__(self, start: Sequence[torch.Tensor]) -> None:
        self._flat = torch.cat([tensor.reshape(-1) for tensor in start])
        parts = zip(self._flat.split([tensor.numel() for tensor in start]), start, strict=True)
        self.parameters = [part.view(tensor.shape).detach().requires_grad_() for part, tensor in parts]
        self._mean, self._square, self._steps = torch.zeros_like(self._flat), torch.zeros_like(self._flat), 0

    def step(self, loss: torch.Tensor, rate: float) -> None:
        self.apply(torch.autograd.grad(loss, self.parameters, materialize_grads=True), rate)

    def apply(self, gradients: Sequence[torch.Tensor], rate: float) -> None:
        gradient = torch.cat([part.reshape(-1) for part in gradients])
        # The floor keeps a dead weight's moments out of the subnormal range, where arithmetic is very slow.
        gradient += 1e-15
        self._steps += 1
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient.square_(), 0.01)
        unbiased = (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self._flat.addcdiv_(self._mean, self._square.sqrt().add_(1e-8), value=-rate * unbiased)

"""Array types, and the few operations that NumPy and torch spell differently.

The solver and the forward pass are written once over these, so training on the driver and filling on an
executor cannot drift apart, and executors never import torch.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensor = Any  # a NumPy array or a torch tensor
T = TypeVar("T")

# These say an array's shape in a signature. A number column is one feature, and a category one for each level.
RowsByColumns = Array
RowsByFeatures = Array
PerRow = Array
PerColumn = Array
PerFeature = Array
RowsByDimensions = Array  # codes, or any other points
Positions = Array  # (chosen,) places in another array
Vector = Array  # (any,)
TensorRowsByFeatures = Tensor

# Small enough that a block's temporaries stay in the processor's cache.
BLOCK_CELLS = 65_536
MIN_BLOCK_ROWS = 128


def library(x: Tensor) -> Any:
    return np if isinstance(x, np.ndarray) else sys.modules["torch"]


def silu(x: Tensor) -> Tensor:
    if not isinstance(x, np.ndarray):
        return library(x).nn.functional.silu(x)
    half = x * 0.5
    return half + half * np.tanh(half)


def row_dots(a: Tensor, b: Tensor) -> Tensor:
    """Each row's dot product, shape (rows, 1)."""
    return (np.einsum("ij,ij->i", a, b) if isinstance(a, np.ndarray) else (a * b).sum(1))[:, None]


def run_sums(x: Tensor, run: Tensor) -> Tensor:
    """Replace each entry by its row's sum over the neighbouring columns that share its `run` number.

    `x` is (rows, columns), and `run` (columns,).
    """
    if x.shape[1] == 0:
        return x
    if isinstance(x, np.ndarray):
        return np.add.reduceat(x, np.flatnonzero(np.diff(run, prepend=-1)), axis=1)[:, run - run[0]]
    if x.is_cuda:  # there index_add sums in no fixed order, so one seed would give different fills
        members = library(x).nn.functional.one_hot(run - run[0]).to(x.dtype)
        return x @ members @ members.T
    return x.new_zeros(x.shape).index_add(1, run - run[0], x).index_select(1, run - run[0])


def blocks(rows: int, width: int, cells: int = BLOCK_CELLS, fewest_rows: int = MIN_BLOCK_ROWS) -> Iterator[slice]:
    step = max(fewest_rows, cells // max(width, 1))
    return (slice(start, start + step) for start in range(0, max(rows, 1), step))


def map_arrays(change: Callable[[Any], Any], tree: T) -> T:
    """A copy of nested dataclasses and tuples, with every array or tensor changed."""
    node: Any = tree
    if is_dataclass(node) and not isinstance(node, type):
        node = replace(node, **{field.name: map_arrays(change, getattr(node, field.name)) for field in fields(node)})
    elif isinstance(node, tuple):
        node = tuple(map_arrays(change, item) for item in node)
    elif getattr(node, "ndim", 0):
        node = change(node)
    return node


def softmax(logits: Array) -> Array:
    """Over the first axis."""
    weights = np.exp(logits - logits.max(axis=0))
    return weights / weights.sum(axis=0)

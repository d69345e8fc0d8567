"""Work side by side on one machine's cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import faiss
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def cores() -> int:
    """OpenMP's count for this thread: 1 inside a Spark task or `in_parallel`, and the machine's cores otherwise."""
    return faiss.omp_get_max_threads()


def in_parallel(work: Callable[[Item], Answer], items: Iterable[Item], worthwhile: bool = True) -> list[Answer]:
    """One thread an item. The libraries' own threads pause meanwhile, so that cores are not oversubscribed."""
    items, threads = list(items), cores()
    if len(items) < 2 or threads < 2 or not worthwhile:
        return [work(item) for item in items]
    with (
        threadpool_limits(1),
        ThreadPoolExecutor(threads, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool,
    ):
        return list(pool.map(work, items))

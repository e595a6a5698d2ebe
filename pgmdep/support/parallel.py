"""Threads over blocks of work. NumPy, SciPy and JAX all release the interpreter lock."""

import contextvars
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jax
from threadpoolctl import ThreadpoolController

# Fewer entries than this take less time than starting threads does.
_LEAST_SHARED_SIZE = 2**17


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_devices() -> list[Any]:
    """The devices that this process may use: all of its own, unless `jax.default_device` names one."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    if chosen is None:
        return jax.local_devices()
    return jax.local_devices(backend=chosen)[:1] if isinstance(chosen, str) else [chosen]


def workers() -> int:
    """How many threads keep the cores, or the devices, busy."""
    return max(cores(), len(local_devices()))


def blocks(size: int, length: int) -> list[slice]:
    """Cut `range(size)` into slices of at most `length`."""
    length = max(length, 1)
    return [slice(start, min(start + length, size)) for start in range(0, size, length)]


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def each[Item, Value](function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
    """`map` on all cores. Values come in order, so sums do not depend on the number of cores."""
    if len(items) < 2 or workers() < 2:
        yield from map(function, items)
        return
    double = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    device = jax.config.jax_default_device  # type: ignore[attr-defined]

    context = contextvars.copy_context()  # which holds the progress bar

    def run(item: Item) -> Value:
        with jax.enable_x64(double), jax.default_device(device):  # a new thread inherits neither
            return context.copy().run(function, item)

    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(workers()) as pool:
        yield from pool.map(run, items)


def for_each[Item](function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call a function for its effect on every item, on all cores."""
    for _ in each(function, items):
        pass


def on_cores[Item, Value](function: Callable[[Item], Value], items: Sequence[Item], size: int) -> list[Value]:
    """`map` for work on tables, which needs neither JAX nor BLAS and so starts no backend.

    Args:
        size: How many entries the work is on, all told.
    """
    if size < _LEAST_SHARED_SIZE or cores() < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, items))


def meanwhile[Value](function: Callable[[], Value]) -> Callable[[], Value]:
    """Start a function beside the caller's own work, and give a way to wait for its value.

    It must use neither JAX nor `each`, whose limit on BLAS is the whole process's. An interrupted caller does not wait.
    """
    if cores() < 2:
        return function
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future.result

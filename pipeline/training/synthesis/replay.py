"""A replay buffer on the training device, which worker processes refill with synthetic records."""

import mmap
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from figpoint.imaging.arrays import Floats
from training.core.options import TrainingOptions
from training.synthesis.randomness import Random

type Record = tuple[object, ...]
type RecordGenerator = Callable[[Random], Iterator[Record]]
type BatchSampler = Callable[[int], dict[str, Tensor]]

CHUNKS_PER_WORKER = 4  # in flight

_worker_state: tuple[RecordGenerator, Floats]


def _initialise_worker(generate_records: RecordGenerator, chunks: Floats) -> None:
    global _worker_state
    _worker_state = generate_records, chunks


def _fill_chunk(seed: int, chunk_index: int) -> int:
    generate_records, chunks = _worker_state
    chunk = chunks[chunk_index % len(chunks)]
    for index, record in enumerate(islice(generate_records(np.random.default_rng([seed, chunk_index])), len(chunk))):
        chunk[index] = record
    return chunk_index


def to_tensors(records: Floats, device: str) -> dict[str, Tensor]:
    """Return each field of the structured array `records` as a tensor on `device`."""
    return {name: torch.from_numpy(records[name].copy()).to(device) for name in records.dtype.names or ()}


@contextmanager
def open_replay_buffer(
    generate_records: RecordGenerator,
    dtype: np.dtype[np.void],
    options: TrainingOptions,
    *,
    chunk_size: int,
    chunk_count: int,
    seed: int = 0,
) -> Iterator[BatchSampler]:
    """Yield a function that adds one chunk of new records to the buffer and returns a random batch by field.

    Args:
        generate_records: Yields records without end. It may run in forked processes, and must not use torch.
        dtype: The structured type of a record.
        options: Gives the device and the number of cores, of which training uses one.
        chunk_size: The number of new records for each batch.
        chunk_count: The capacity of the buffer, in chunks.
        seed: With the chunk's index, it determines the records of a chunk.
    """
    worker_count = max(1, options.thread_count - 1)
    shared_memory = mmap.mmap(-1, worker_count * CHUNKS_PER_WORKER * chunk_size * dtype.itemsize)
    chunks = np.frombuffer(shared_memory, dtype).reshape(-1, chunk_size)
    buffers = {
        name: tensor.new_empty((chunk_count * chunk_size, *tensor.shape[1:]))
        for name, tensor in to_tensors(chunks[0], options.device).items()
    }
    executor: Executor
    if options.thread_count > 1:
        context = multiprocessing.get_context("fork")  # the workers share the decoded figures and `chunks`
        executor = ProcessPoolExecutor(worker_count, context, _initialise_worker, (generate_records, chunks))
    else:
        executor = ThreadPoolExecutor(1, initializer=_initialise_worker, initargs=(generate_records, chunks))
    chunk_indexes = count()
    with executor:
        futures = deque(executor.submit(_fill_chunk, seed, next(chunk_indexes)) for _ in chunks)

        def sample_batch(batch_size: int) -> dict[str, Tensor]:
            chunk_index = futures.popleft().result()
            start = chunk_index % chunk_count * chunk_size
            for name, tensor in to_tensors(chunks[chunk_index % len(chunks)], "cpu").items():
                buffers[name][start : start + chunk_size].copy_(tensor, non_blocking=True)
            futures.append(executor.submit(_fill_chunk, seed, next(chunk_indexes)))
            record_count = min(chunk_index + 1, chunk_count) * chunk_size
            indexes = torch.randint(record_count, (batch_size,), device=options.device)
            return {name: buffer[indexes] for name, buffer in buffers.items()}

        yield sample_batch
        executor.shutdown(cancel_futures=True)

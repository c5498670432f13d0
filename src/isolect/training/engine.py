"""Form a population's cohorts and train them, as many at once as torch has threads."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from isolect.agents import tiled
from isolect.agents.building import build_agent
from isolect.agents.samples import as_samples
from isolect.errors import IsolectError
from isolect.training.cohort import Cohort
from isolect.training.settings import TrainingSettings

TEST_SAMPLES = 256  # scored at each record of Algorithm 2

Hook = Callable[[Cohort], None]


def _precision(wanted: str, device: torch.device) -> str:
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and tiled.HAS_BFLOAT16
    return "bfloat16" if native else "float32"


def _seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def _checked_rows(rows: Any, count: int) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
        raise IsolectError(
            "Each agent needs a non-empty array of sample indices. "
            "Pass a list of them, such as overlap_partition(...).train."
        )
    if rows.min() < 0 or rows.max() >= count:
        raise IsolectError(
            f"Training indices run from {rows.min()} to {rows.max()}, but there are {count} "
            "samples. Pass the samples whose labels were partitioned."
        )
    return rows.astype(np.int64)


def _fingerprint(samples: Tensor, rows: np.ndarray) -> str:
    digest = hashlib.sha256()
    for piece in torch.from_numpy(rows).split(1024):
        digest.update(samples[piece].cpu().contiguous().numpy().data)
    return digest.hexdigest()


def form_cohorts(
    samples: Any,
    train: Sequence[Any],
    settings: TrainingSettings,
    seed: int,
    *,
    together: bool = False,
    test: Any = None,
    snapshots: bool = False,
    device: str | torch.device | None = None,
) -> list[Cohort]:
    """One untrained agent for each index array in `train`: alone, or all in one cohort.

    An agent's seed comes from `seed` and its own samples, not from its place in the list. So agents
    trained in separate calls do not start from the same weights, which would fake understanding.
    """
    samples = as_samples(samples).detach()
    sets = [_checked_rows(rows, len(samples)) for rows in train]
    if len(sets) < 1 + together:
        raise IsolectError(
            f"There are {len(sets)} agents to train. Ask for {1 + together} or more."
        )
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    used = {**asdict(settings), "precision": _precision(settings.precision, device), "seed": seed}
    seen: Counter[str] = Counter()
    agents, seeds = [], []
    for rows in sets:
        fingerprint = _fingerprint(samples, rows)
        seeds.append(_seed(int(seed), fingerprint, seen[fingerprint]))
        seen[fingerprint] += 1
        start = _seed("weights", int(seed) if settings.common_init else seeds[-1])
        agents.append(build_agent(tuple(samples.shape[1:]), used, start))
    samples = samples.to(device)
    if not together:
        members = zip(agents, sets, seeds, strict=True)
        return [
            Cohort([a], samples, rows, settings, s, snapshots=snapshots) for a, rows, s in members
        ]
    if test is not None:
        chosen = np.random.default_rng(seeds[0]).permutation(len(test))[:TEST_SAMPLES]
        test = as_samples(test)[chosen].to(device)
    return [Cohort(agents, samples, sets[0], settings, seeds[0], test)]


def train_cohorts(
    cohorts: Sequence[Cohort],
    *,
    on_start: Hook | None = None,
    on_record: Hook | None = None,
    on_finish: Hook | None = None,
    progress: bool = True,
) -> None:
    """Train each cohort to its last step. The results do not depend on the number of threads."""
    if not cohorts:
        return
    threads, stop = torch.get_num_threads(), threading.Event()
    settings, device = cohorts[0].settings, cohorts[0].samples.device
    parallel = device.type == "cpu" and all(cohort.thread_safe for cohort in cohorts)
    total = settings.steps * len(cohorts)
    bar = tqdm(
        total=total,
        desc=settings.channel,
        unit="step",
        delay=2,
        mininterval=1,
        disable=not progress,
    )

    def after_step() -> None:
        if stop.is_set():
            raise CancelledError
        bar.update()

    def train(cohort: Cohort) -> None:
        torch.set_num_threads(1)  # a sum split among threads would round differently
        torch.set_flush_denormal(True)  # for this thread only
        cohort.start()
        if on_start:
            on_start(cohort)
        bar.update(cohort.step)
        while cohort.step < settings.steps:
            cohort.train_to_next_record(after_step)
            if on_record:
                on_record(cohort)
        cohort.finish()
        if on_finish:
            on_finish(cohort)

    pool = ThreadPoolExecutor(threads if parallel else 1)
    with bar, torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        try:
            for done in as_completed([pool.submit(train, cohort) for cohort in cohorts]):
                done.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

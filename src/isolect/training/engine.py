"""Train a population's groups: cohorts in as many threads as torch has, stacks in turn."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed

import torch
from tqdm import tqdm

from isolect.training.cohort import Cohort
from isolect.training.group import Group
from isolect.training.memory import naming_the_cure

Hook = Callable[[Group], None]


def train_groups(
    groups: Sequence[Group],
    *,
    on_start: Hook | None = None,
    on_record: Hook | None = None,
    on_finish: Hook | None = None,
    progress: bool = True,
) -> None:
    """Train each group to its last step. A cohort's result does not depend on the threads."""
    if not groups:
        return
    settings, stop = groups[0].settings, threading.Event()
    bar = tqdm(
        total=settings.steps * sum(group.at_once for group in groups),
        desc=settings.channel,
        unit="step",
        delay=2,
        mininterval=1,
        disable=not progress,
    )

    def train(group: Group) -> None:
        def after_step() -> None:
            if stop.is_set():
                raise CancelledError
            bar.update(group.at_once)

        with naming_the_cure(settings, group.at_once):
            group.start()
            if on_start:
                on_start(group)
            bar.update(group.step * group.at_once)
            while group.step < settings.steps:
                group.train_to_next_record(after_step)
                if on_record:
                    on_record(group)
            group.finish()
        if on_finish:
            on_finish(group)

    device = groups[0].samples.device
    with bar, torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        cohorts = [group for group in groups if isinstance(group, Cohort)]
        if cohorts and device.type == "cpu":
            _in_threads(train, cohorts, stop)
        else:
            # torch ties CUDA graphs to the caller's thread, whose modes must not reach the step.
            with torch.enable_grad(), torch.autocast(device.type, enabled=False):
                for group in groups:
                    train(group)


def _in_threads(train: Hook, cohorts: Sequence[Cohort], stop: threading.Event) -> None:
    def on_one_core(cohort: Cohort) -> None:
        torch.set_num_threads(1)  # a sum split among threads would round differently
        torch.set_flush_denormal(True)  # for this thread only
        train(cohort)

    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads if all(cohort.thread_safe for cohort in cohorts) else 1)
    try:
        for done in as_completed([pool.submit(on_one_core, cohort) for cohort in cohorts]):
            done.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)

"""Run a population's trainers: in as many threads as torch has or, on a GPU, in turn."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager

import torch
from tqdm import tqdm

from isolect.agents.agent import Agent
from isolect.agents.devices import is_out_of_memory
from isolect.agents.randomness import seeded
from isolect.errors import IsolectError
from isolect.storage import PathLike
from isolect.training.settings import TrainingSettings
from isolect.training.trainer import Trainer
from isolect.training.watching import Callback, log_losses, losses_in_words, tensorboard_logs

Hook = Callable[[Trainer], None]


def numbered(trainers: Sequence[Trainer]) -> dict[Agent, int]:
    agents = [agent for trainer in trainers for agent in trainer.agents]
    return {agent: number for number, agent in enumerate(agents)}


def run_trainers(
    trainers: Sequence[Trainer],
    *,
    on_start: Hook | None = None,
    on_record: Hook | None = None,
    on_finish: Hook | None = None,
    callback: Callback | None = None,
    log: bool = False,
    tensorboard: PathLike | None = None,
    numbers: Mapping[Agent, int] | None = None,
    progress: bool = True,
) -> None:
    """Run each trainer to its last step. The result does not depend on the threads.

    Callbacks run one at a time. `numbers` are those by which they know the agents.
    """
    if not trainers:
        return
    settings, stop = trainers[0].settings, threading.Event()
    numbers = numbers or numbered(trainers)
    callbacks: list[Callback] = [*filter(None, [callback]), *[log_losses] * log]
    one_at_a_time = threading.Lock()
    bar = tqdm(
        total=settings.steps * sum(trainer.at_once for trainer in trainers),
        desc=settings.channel,
        unit="step",
        delay=2,
        mininterval=1,
        disable=not progress,
    )

    def report(trainer: Trainer) -> None:
        with one_at_a_time:
            for agent in trainer.agents:
                latest = {name: rows[-1].item() for name, rows in agent.records.items()}
                record = {"agent": numbers[agent], **latest}
                bar.set_postfix_str(f"agent {record['agent']}: {losses_in_words(record)}", False)
                for watch in callbacks:
                    watch(agent, dict(record))
        if callback:
            trainer.attach()

    def train(trainer: Trainer) -> None:
        def after_step() -> None:
            if stop.is_set():
                raise CancelledError
            bar.update(trainer.at_once)

        with explaining_lack_of_memory(settings, trainer.at_once):
            trainer.start()
            if on_start:
                on_start(trainer)
            bar.update(trainer.step * trainer.at_once)
            while trainer.step < settings.steps:
                trainer.train_to_next_record(after_step)
                report(trainer)
                if on_record:
                    on_record(trainer)
            trainer.finish()
        if on_finish:
            on_finish(trainer)

    device = trainers[0].samples.device
    with bar, seeded(0, device), ExitStack() as logs:
        if tensorboard:
            callbacks.append(logs.enter_context(tensorboard_logs(tensorboard)))
        if device.type == "cpu" and all(type(trainer) is Trainer for trainer in trainers):
            _in_threads(train, trainers, stop)
        else:
            # torch ties CUDA graphs to the caller's thread, whose modes must not reach the step.
            with torch.enable_grad(), torch.autocast(device.type, enabled=False):
                for trainer in trainers:
                    train(trainer)


def _in_threads(train: Hook, trainers: Sequence[Trainer], stop: threading.Event) -> None:
    def on_one_core(trainer: Trainer) -> None:
        torch.set_num_threads(1)  # a sum split among threads would round differently
        torch.set_flush_denormal(True)  # for this thread only
        train(trainer)

    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads if all(trainer.thread_safe for trainer in trainers) else 1)
    try:
        for done in as_completed([pool.submit(on_one_core, trainer) for trainer in trainers]):
            done.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


@contextmanager
def explaining_lack_of_memory(settings: TrainingSettings, at_once: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        if at_once > 1:
            cure = f"with {at_once} agents in one stack. Set agents_at_once to {at_once // 2}"
        else:
            cure = (
                "though agents_at_once is down to 1. Lower batch_size (now "
                f"{settings.batch_size}) or width (now {settings.width}), use fewer samples"
            )
        raise IsolectError(
            f"The GPU ran out of memory, {cure}, or end other programs that use it."
        ) from error

"""Run a population's trainers: in as many threads as torch has or, on a GPU, in streams."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from itertools import chain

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
    settings = trainers[0].settings
    numbers = numbers or numbered(trainers)
    callbacks: list[Callback] = [*filter(None, [callback]), *[log_losses] * log]
    one_at_a_time = threading.Lock()
    bar = tqdm(
        total=settings.steps * len(trainers),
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

    def train(trainer: Trainer) -> Iterator[None]:
        trainer.start()
        if on_start:
            on_start(trainer)
        bar.update(trainer.step)
        while trainer.step < settings.steps:
            for _ in trainer.steps_to_next_record():
                bar.update()
                yield
            report(trainer)
            if on_record:
                on_record(trainer)
        trainer.finish()
        if on_finish:
            on_finish(trainer)

    device = trainers[0].samples.device
    with bar, seeded(0, device), explaining_lack_of_memory(settings), ExitStack() as logs:
        if tensorboard:
            callbacks.append(logs.enter_context(tensorboard_logs(tensorboard)))
        if device.type == "cpu":
            _in_threads(train, trainers)
            return
        # The caller's modes must not reach the steps, as they do not reach other threads.
        with torch.enable_grad(), torch.autocast(device.type, enabled=False):
            if device.type == "cuda":
                from isolect.accelerators.gpu.streams import in_streams

                in_streams(map(train, trainers), settings.agents_at_once, device)
            else:
                deque(chain.from_iterable(map(train, trainers)), maxlen=0)


def _in_threads(train: Callable[[Trainer], Iterator[None]], trainers: Sequence[Trainer]) -> None:
    stop = threading.Event()

    def on_one_core(trainer: Trainer) -> None:
        torch.set_num_threads(1)  # a sum split among threads would round differently
        torch.set_flush_denormal(True)  # for this thread only
        for _ in train(trainer):
            if stop.is_set():
                raise CancelledError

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
def explaining_lack_of_memory(settings: TrainingSettings) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        fewer = "" if settings.agents_at_once == 1 else "set agents_at_once to 1, "
        raise IsolectError(
            f"The GPU ran out of memory. Lower batch_size (now {settings.batch_size}) or width "
            f"(now {settings.width}), {fewer}use fewer samples, or end other programs that use it."
        ) from error

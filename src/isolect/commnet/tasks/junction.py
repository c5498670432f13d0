"""The traffic junction: cars on fixed routes choose gas or brake, and must not collide."""

import numpy as np
from numpy import ndarray

from isolect.accelerators.cpu.vectors import cached
from isolect.commnet.roads import LAYOUTS, routes
from isolect.commnet.settings import TaskSettings
from isolect.commnet.tasks.base import Environment

GAS, BRAKE = 0, 1
COLLISION_COST = 5.0  # for each car in a shared cell
DELAY_COST = 0.01  # for each step of a car's age


class Junction(Environment):
    """A visible cell's features are: a car is here, which road cell it is, slots, routes."""

    actions = 2

    def __init__(self, settings: TaskSettings, episodes: int):
        layout = LAYOUTS[settings.task]
        self.horizon = layout.horizon
        self.arrival_ramp = settings.arrival or layout.arrival
        self.cap_ramp = settings.agents or layout.agents
        self.vision = layout.vision if settings.vision is None else settings.vision
        self.costs = (settings.brake_cost, settings.standing_blame)
        slots = self.cap_ramp[1]
        super().__init__(episodes, slots, 4 * slots)

        by_entry = routes(layout)
        paths = [path for choices in by_entry for path in choices]
        cells = sorted({cell for path in paths for cell in path})
        self.entries = len(by_entry)
        self.cells = np.array(cells)
        self.paths = np.full((len(paths), max(map(len, paths)) + 1), -1)  # indices into `cells`
        for row, path in zip(self.paths, paths, strict=True):
            row[: len(path)] = [cells.index(cell) for cell in path]

        # sight[a, b] is the first feature of the block in which cell b appears from a, or -1.
        side, block = 2 * self.vision + 1, 1 + len(cells) + slots + len(paths)
        offsets = self.cells[None] - self.cells[:, None]
        blocks = (offsets + self.vision) @ [side, 1]
        self.sight = np.where(abs(offsets).max(-1) <= self.vision, blocks * block, -1)
        self.inputs = side * side * block

        self.route, self.progress, self.age = np.zeros((3, episodes, slots), np.int64)
        self.failed, self.through = np.zeros(episodes, np.bool_), np.zeros(episodes, np.int64)

    def reset(self, rng: np.random.Generator, difficulty: float = 1.0) -> None:
        self.rng = rng
        self.arrival = round(float(np.interp(difficulty, (0, 1), self.arrival_ramp)), 2)
        self.cap = round(float(np.interp(difficulty, (0, 1), self.cap_ramp)))
        self.alive[:] = self.joined[:] = self.failed[:] = False
        self.through[:] = 0
        self.observe()

    def step(self, actions: ndarray) -> None:
        cars = (self.alive, self.route, self.progress, self.age)
        outcomes = (self.rewards, self.failed, self.through)
        _drive(*cars, actions, self.paths, len(self.cells), *self.costs, *outcomes)
        chance = self.rng.random((len(actions), self.entries, 3))
        _spawn(*cars, self.joined, chance, self.arrival, self.cap, len(self.paths) // self.entries)
        self.observe()

    def observe(self) -> None:
        self.features.fill(-1)
        cars = (self.alive, self.route, self.progress)
        _observe(*cars, self.paths, self.cells, self.sight, self.positions, self.features)

    def scores(self) -> ndarray:
        """One where any cars collided."""
        return self.failed.astype(np.float64)

    def measures(self) -> dict[str, ndarray]:
        """Stopping the traffic avoids collisions too, so count the cars that finished."""
        return super().measures() | {"cars_through": self.through.copy()}


@cached
def _drive(
    alive: ndarray,
    route: ndarray,
    progress: ndarray,
    age: ndarray,
    actions: ndarray,
    paths: ndarray,
    cell_count: int,
    brake_cost: float | None,
    standing_blame: float,
    rewards: ndarray,
    failed: ndarray,
    through: ndarray,
) -> None:
    for episode in range(len(alive)):
        for car in range(alive.shape[1]):
            rewards[episode, car] = 0
            if alive[episode, car]:
                progress[episode, car] += actions[episode, car] == GAS
                age[episode, car] += 1
    occupants = np.empty(cell_count, np.int32)
    for episode in range(len(alive)):
        for cell in range(cell_count):
            occupants[cell] = 0
        for car in range(alive.shape[1]):
            if alive[episode, car]:
                occupants[paths[route[episode, car], progress[episode, car]]] += 1
        for car in range(alive.shape[1]):
            if alive[episode, car]:
                way, along = route[episode, car], progress[episode, car]
                crashed = occupants[paths[way, along]] > 1
                failed[episode] |= crashed
                braked = actions[episode, car] == BRAKE
                if brake_cost is None:
                    delay = DELAY_COST * age[episode, car]
                else:
                    delay = brake_cost * braked
                # An entry must be cleared for the next arrival, so standing there is no excuse.
                blame = standing_blame if braked and along else 1.0
                rewards[episode, car] = -delay - COLLISION_COST * blame * crashed
                alive[episode, car] = paths[way, along + 1] >= 0
                through[episode] += not alive[episode, car]


@cached
def _spawn(
    alive: ndarray,
    route: ndarray,
    progress: ndarray,
    age: ndarray,
    joined: ndarray,
    chance: ndarray,  # uniform draws (episodes, entries, 3): arrival, route, slot
    arrival: float,
    cap: int,
    choices: int,
) -> None:
    slots = alive.shape[1]
    for episode in range(len(alive)):
        cars = 0
        for car in range(slots):
            joined[episode, car] = False
            cars += alive[episode, car]
        for entry in range(chance.shape[1]):
            if cars < cap and chance[episode, entry, 0] < arrival:
                car, free_to_pass = -1, int(chance[episode, entry, 2] * (slots - cars))
                while free_to_pass >= 0:
                    car += 1
                    free_to_pass -= not alive[episode, car]
                alive[episode, car] = joined[episode, car] = True
                route[episode, car] = entry * choices + int(chance[episode, entry, 1] * choices)
                progress[episode, car] = age[episode, car] = 0
                cars += 1


@cached
def _observe(
    alive: ndarray,
    route: ndarray,
    progress: ndarray,
    paths: ndarray,
    cells: ndarray,
    sight: ndarray,
    positions: ndarray,
    features: ndarray,
) -> None:
    slots = alive.shape[1]
    first_slot = 1 + len(cells)
    cars = np.empty((slots, 2), np.int32)  # slot and cell of each live car
    for episode in range(len(alive)):
        count = 0
        for car in range(slots):
            if alive[episode, car]:
                cell = paths[route[episode, car], progress[episode, car]]
                positions[episode, car, 0] = cells[cell, 0]
                positions[episode, car, 1] = cells[cell, 1]
                cars[count, 0] = car
                cars[count, 1] = cell
                count += 1
        for observer in range(count):
            car, seen = cars[observer, 0], 0
            for observed in range(count):
                other, cell = cars[observed, 0], cars[observed, 1]
                block = sight[cars[observer, 1], cell]
                if block < 0:
                    continue
                # Multi-hot: what an earlier car in this cell has set is not set again.
                new_cell = new_route = True
                for earlier in range(observed):
                    if cars[earlier, 1] == cell:
                        new_cell = False
                        new_route &= route[episode, cars[earlier, 0]] != route[episode, other]
                features[episode, car, seen] = block + first_slot + other
                seen += 1
                if new_cell:
                    features[episode, car, seen] = block
                    features[episode, car, seen + 1] = block + 1 + cell
                    seen += 2
                if new_route:
                    features[episode, car, seen] = (
                        block + first_slot + slots + route[episode, other]
                    )
                    seen += 1

"""The three junctions' lanes and routes, in plain Python."""

from typing import NamedTuple

Cell = tuple[int, int]  # row, column, from the top left


class Layout(NamedTuple):
    size: int
    forward: tuple[int, ...]  # columns that run south, which are also the rows that run west
    backward: tuple[int, ...]  # columns that run north and rows that run east
    arrival: tuple[float, float]
    agents: tuple[int, int]
    horizon: int
    vision: int


LAYOUTS = {
    "traffic_easy": Layout(7, (3,), (), (0.1, 0.3), (3, 5), 20, 0),
    "traffic_medium": Layout(14, (6,), (7,), (0.05, 0.2), (10, 10), 40, 1),
    "traffic_hard": Layout(18, (4, 12), (5, 13), (0.025, 0.1), (20, 20), 40, 1),
}


def lanes(layout: Layout) -> list[list[Cell]]:
    """Each lane's cells, in the order of travel."""
    span = range(layout.size)
    south = [[(row, column) for row in span] for column in layout.forward]
    if not layout.backward:  # one-way roads: the row runs east
        return south + [[(row, column) for column in span] for row in layout.forward]
    north = [[(row, column) for row in span[::-1]] for column in layout.backward]
    west = [[(row, column) for column in span[::-1]] for row in layout.forward]
    east = [[(row, column) for column in span] for row in layout.backward]
    return south + north + west + east


def routes(layout: Layout) -> list[list[list[Cell]]]:
    """For each entry, the cells of each of its routes. The first goes straight on."""
    every = lanes(layout)

    def crossing(lane: list[Cell]) -> list[list[Cell]]:
        """The lanes that cross `lane`, in the order in which it meets them."""
        return [other for cell in lane for other in every if other != lane and cell in other]

    def turn(path: list[Cell], lane: list[Cell]) -> list[Cell]:
        corner = next(cell for cell in path[::-1] if cell in lane)
        return path[: path.index(corner)] + lane[lane.index(corner) :]

    found = []
    for lane in every:
        choices = [lane, *(turn(lane, other) for other in crossing(lane))]
        if len(layout.forward) > 1:
            # Of the first junction's two lanes, one has the parallel road still ahead of it.
            link = next(other for other in crossing(lane)[:2] if lane in crossing(other)[:2])
            choices += [turn(turn(lane, link), last) for last in crossing(link)[2:]]
        found.append(choices)
    return found

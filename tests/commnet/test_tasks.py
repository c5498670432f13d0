"""Each task's rules, on episodes small enough to work out by hand."""

from itertools import pairwise

import numpy as np
import pytest

from isolect.commnet.roads import LAYOUTS, routes
from isolect.commnet.settings import TaskSettings
from isolect.commnet.tasks.base import make_environment
from isolect.commnet.tasks.combat import ATTACK, COOLING, EAST, LIFE, NORTH, WAIT
from isolect.commnet.tasks.junction import BRAKE, GAS


def started(task, episodes=1, **settings):
    env = make_environment(TaskSettings(task=task, **settings), episodes)
    env.reset(np.random.default_rng(0))
    return env


def seen(env, slot):
    return sorted(feature for feature in env.features[0, slot] if feature >= 0)


def test_levers_pay_for_distinct_pulls():
    env = started("levers", 3)
    env.step(np.array([[4, 3, 2, 1, 0], [2, 2, 2, 2, 2], [0, 0, 1, 1, 2]]))
    np.testing.assert_allclose(env.scores(), [1, 0, 0.5])
    np.testing.assert_allclose(env.rewards[2], [0.375, 0.375, 0.375, 0.375, 1])


def test_lever_labels_are_ranks():
    env = started("levers")
    env.features[0, :, 0] = [40, 499, 0, 41, 7]
    assert env.labels().tolist() == [[2, 4, 0, 3, 1]]


def test_random_pulls_score_chance():
    env = started("levers", 20_000)
    env.step(np.random.default_rng(1).integers(5, size=(20_000, 5)))
    assert env.scores().mean() == pytest.approx((5 * (1 - 0.8**5) - 1) / 4, abs=0.005)


@pytest.mark.parametrize(
    ("task", "entries", "choices"),
    [("traffic_easy", 2, 2), ("traffic_medium", 4, 3), ("traffic_hard", 8, 7)],
)
def test_routes_run_from_edge_to_edge_without_gaps(task, entries, choices):
    layout = LAYOUTS[task]
    found = routes(layout)
    assert [len({tuple(path) for path in paths}) for paths in found] == [choices] * entries
    for path in (path for paths in found for path in paths):
        assert all(abs(a - c) + abs(b - d) == 1 for (a, b), (c, d) in pairwise(path))
        assert len(set(path)) == len(path)
        assert all({0, layout.size - 1} & set(end) for end in (path[0], path[-1]))


def test_routes_from_the_north_end_where_they_should():
    medium, hard = (routes(LAYOUTS[task])[0] for task in ("traffic_medium", "traffic_hard"))
    assert [(path[-1], len(path)) for path in medium] == [
        ((13, 6), 14),
        ((6, 0), 13),
        ((7, 13), 15),
    ]
    ends = [(17, 4), (4, 0), (5, 17), (12, 0), (13, 17), (17, 12), (0, 13)]
    assert [path[-1] for path in hard] == ends
    assert all((5, 8) in path for path in hard[5:])


def junction_with(*cars, task="traffic_easy", **settings):
    """Cars as (route, progress). On easy, route 0 runs south and route 2 east."""
    env = started(task, **settings)
    env.arrival = 0.0
    for slot, (route, progress) in enumerate(cars):
        env.alive[0, slot], env.route[0, slot], env.progress[0, slot] = True, route, progress
    env.observe()
    return env


def drive(env, *actions):
    env.step(np.array([[*actions] + [GAS] * (env.alive.shape[1] - len(actions))]))
    return env.rewards[0, : len(actions)]


def test_cars_that_meet_each_lose_five_and_drive_on():
    env = junction_with((0, 2), (2, 2))
    np.testing.assert_allclose(drive(env, GAS, GAS), [-5.01, -5.01])
    np.testing.assert_allclose(drive(env, GAS, GAS), [-0.02, -0.02])
    assert env.positions[0, :2].tolist() == [[4, 3], [3, 4]]
    assert env.scores() == [1]


def test_a_car_that_yields_pays_only_for_its_time():
    env = junction_with((0, 2), (2, 2))
    total = drive(env, GAS, BRAKE).copy()
    for _ in range(3):
        total += drive(env, GAS, GAS)
    assert env.alive[0].tolist() == [False, True, False, False, False]
    total += drive(env, GAS, GAS)
    np.testing.assert_allclose(total, [-0.10, -0.15], rtol=1e-6)
    assert not env.alive.any()
    assert env.scores() == [0]


def test_a_brake_cost_replaces_the_cost_of_age():
    env = junction_with((0, 2), (2, 2), brake_cost=0.25)
    np.testing.assert_allclose(drive(env, GAS, BRAKE), [0, -0.25])
    np.testing.assert_allclose(drive(env, GAS, GAS), [0, 0])


@pytest.mark.parametrize(
    ("places", "actions", "rewards"),
    [((1, 2), (GAS, BRAKE), [-5.01, -1.01]), ((0, 0), (BRAKE, BRAKE), [-5.01, -5.01])],
)
def test_a_standing_car_pays_its_share_except_at_an_entry(places, actions, rewards):
    env = junction_with(*((0, place) for place in places), standing_blame=0.2)
    np.testing.assert_allclose(drive(env, *actions), rewards)
    assert env.scores() == [1]


def test_entries_spawn_in_order_up_to_the_cap_even_onto_waiting_cars():
    env = started("traffic_easy", arrival=(1, 1), agents=(3, 3))
    assert not env.alive.any()
    drive(env, BRAKE, BRAKE, BRAKE)
    drive(env, BRAKE, BRAKE, BRAKE)
    assert sorted(env.positions[0].tolist()) == [[0, 3], [0, 3], [3, 0]]
    assert (env.joined.sum(), env.scores()) == (1, [0])
    np.testing.assert_allclose(sorted(drive(env, BRAKE, BRAKE, BRAKE)), [-5.02, -5.01, -0.02])


def test_the_curriculum_ramps_arrivals_and_cars():
    env = started("traffic_easy")
    for difficulty, expected in [(0, (0.1, 3)), (0.52, (0.2, 4)), (1, (0.3, 5))]:
        env.reset(np.random.default_rng(0), difficulty)
        assert (env.arrival, env.cap) == expected


def test_a_car_sees_the_three_by_three_around_it():
    # A block is 1 flag, 52 road cells, 10 slots and 12 routes. Cells (0, 6), (1, 6) are 0 and 2.
    env = junction_with((0, 0), (1, 1), (1, 1), (0, 3), task="traffic_medium")
    own, below = 4 * 75, 7 * 75
    assert seen(env, 0) == [
        *(own + offset for offset in (0, 1 + 0, 53 + 0, 63 + 0)),
        *(below + offset for offset in (0, 1 + 2, 53 + 1, 53 + 2, 63 + 1)),
    ]
    assert seen(env, 4) == []


@pytest.mark.parametrize(
    ("task", "failure"),
    [("traffic_easy", 0.756), ("traffic_medium", 0.974), ("traffic_hard", 0.975)],
)
def test_never_braking_fails_as_often_as_in_an_independent_simulation(task, failure):
    env = started(task, 3000)
    for _ in range(env.horizon):
        env.step(np.full(env.alive.shape, GAS))
    assert env.scores().mean() == pytest.approx(failure, abs=0.02 if failure < 0.9 else 0.01)


def arena(*units, **changes):
    """Units as (row, column, health): the agents, then as many bots."""
    env = started("combat", agents=(len(units) // 2,) * 2, **changes)
    env.units[0, :, :COOLING] = units
    env.observe()
    return env


def fight(env, *actions):
    env.step(np.array([actions]))
    return env.units[0, :, LIFE].tolist()


def test_attackers_rest_every_other_step_and_a_win_costs_nothing():
    env = arena((5, 5, 3), (6, 6, 2))
    assert fight(env, ATTACK) == [2, 1]
    env.units[0, 1, :LIFE] = 6, 5  # so that its step towards the agent is blocked
    assert fight(env, ATTACK) == [2, 1]
    assert fight(env, ATTACK)[1] == 0
    assert (env.rewards, env.scores(), env.running) == (0, 1, False)


def test_a_miss_needs_rest_too_and_a_draw_is_a_loss():
    env = arena((0, 0, 3), (0, 2, 3))
    assert fight(env, ATTACK) == [3, 3]
    assert env.units[0, 0, COOLING] == 1
    for _ in range(39):
        assert env.rewards == 0
        fight(env, NORTH)
    assert env.units[0, :, :LIFE].tolist() == [[0, 0], [0, 2]]  # a wall; a bot that sees nothing
    assert env.rewards[0, 0] == pytest.approx(-1.3)
    assert (env.scores(), env.running) == (0, False)


def test_a_defeat_is_paid_once():
    env = arena((5, 5, 1), (5, 6, 2))
    assert fight(env, EAST) == [0, 2]
    assert env.rewards[0, 0] == pytest.approx(-1.2)
    assert fight(env, ATTACK) == [0, 2]
    assert env.rewards == 0


def test_paying_for_hits_only_adds_a_constant_to_the_teams_total():
    totals = []
    for pay_hits in (False, True):
        env = started("combat", 200, pay_hits=pay_hits, agents=(2, 2))
        env.units[..., :LIFE] //= 5  # close enough for wins as well as losses
        rng, total = np.random.default_rng(1), 0
        for _ in range(env.horizon):
            env.step(ATTACK + rng.integers(2, size=(200, 2)))
            total = total + env.rewards.mean(1)
        totals.append(total)
    assert 0 < env.scores().mean() < 1
    np.testing.assert_allclose(totals[1] - totals[0], 1 + 0.1 * 6, rtol=1e-5)


def test_bots_share_what_they_see():
    env = arena((5, 5, 3), (14, 14, 3), (5, 6, 3), (1, 5, 3))
    assert fight(env, WAIT, WAIT) == [2, 3, 3, 3]
    assert env.units[0, 3, :LIFE].tolist() == [2, 5]


def test_a_dead_bot_still_spots_for_its_team():
    env = arena((5, 5, 3), (14, 14, 3), (5, 6, 0), (1, 5, 3))
    assert fight(env, WAIT, WAIT) == [3, 3, 0, 3]
    assert env.units[0, 3, :LIFE].tolist() == [2, 5]


@pytest.mark.parametrize(("vision", "row"), [(2, 2), (3, 3)])
def test_bots_see_as_far_as_the_agents(vision, row):
    env = arena((5, 5, 3), (2, 5, 3), vision=vision)
    fight(env, WAIT)
    assert env.units[0, 1, :LIFE].tolist() == [row, 5]


def test_a_fighter_sees_the_units_around_it():
    # A block is 225 positions, 2 IDs, 2 teams, 3 healths and 2 cooldowns.
    env = arena((1, 1, 3), (9, 9, 3), (3, 1, 3), (0, 2, 1))
    own, north_east = 4 * 234, 2 * 234
    assert seen(env, 0) == [
        *(north_east + offset for offset in (2, 225 + 1, 227 + 1, 229 + 0, 232)),
        *(own + offset for offset in (16, 225 + 0, 227 + 0, 229 + 2, 232)),
    ]


def test_cars_count_as_through_only_at_their_routes_end():
    env = junction_with((0, 5), (2, 5))
    drive(env, GAS, BRAKE)
    assert env.measures()["cars_through"] == [1]
    env.reset(np.random.default_rng(0))
    assert env.measures()["cars_through"] == [0]

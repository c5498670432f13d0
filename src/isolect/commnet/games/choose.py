"""Tasks by name."""

from isolect.commnet.games.base import Game
from isolect.commnet.games.combat import Combat
from isolect.commnet.games.junction import Junction
from isolect.commnet.games.levers import Levers
from isolect.commnet.settings import GameSettings


def make_game(settings: GameSettings, episodes: int) -> Game:
    if settings.task == "levers":
        return Levers(settings, episodes)
    if settings.task == "combat":
        return Combat(settings, episodes)
    return Junction(settings, episodes)

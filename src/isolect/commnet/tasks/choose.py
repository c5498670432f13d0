"""Tasks by name."""

from isolect.commnet.settings import GameSettings
from isolect.commnet.tasks.base import Game
from isolect.commnet.tasks.combat import Combat
from isolect.commnet.tasks.junction import Junction
from isolect.commnet.tasks.levers import Levers


def make_game(settings: GameSettings, episodes: int) -> Game:
    if settings.task == "levers":
        return Levers(settings, episodes)
    if settings.task == "combat":
        return Combat(settings, episodes)
    return Junction(settings, episodes)

"""The CommNet paper's results, as fractions.

They come from secondary descriptions and were not checked against the paper's text, so wherever
they are shown they carry the mark `UNCONFIRMED`.
"""

import math

UNCONFIRMED = "†"
NOTE = f"{UNCONFIRMED} published figure, not checked against the paper's text"

BUDGETS = {"traffic_easy": 28.8e6, "traffic_medium": 345.6e6, "traffic_hard": 345.6e6}  # steps
TARMAC_FAILURES = 0.029  # on its authors' hard junction (arXiv:1810.11187), whose rules may differ

_CONTROLLERS = ("independent", "fully_connected", "discrete", "commnet", "commnet_local")
_PERCENT = {
    ("levers", "mlp", "supervised"): (59, None, None, 99, None),
    ("levers", "mlp", "reinforce"): (59, None, None, 94, None),
    ("traffic_easy", "mlp", "reinforce"): (15.8, None, 1.1, 0.3, None),
    ("traffic_medium", "mlp", "reinforce"): (20.6, 12.5, 15.8, 2.2, None),
    ("traffic_medium", "rnn", "reinforce"): (19.5, 34.8, 15.2, 7.6, None),
    ("traffic_medium", "lstm", "reinforce"): (9.4, 4.8, 8.4, 1.6, None),
    ("traffic_hard", "rnn", "reinforce"): (26.9, None, 28.2, 22.5, 21.1),
    ("combat", "mlp", "reinforce"): (34.2, 17.7, 29.1, 44.5, None),
    ("combat", "rnn", "reinforce"): (37.3, 2.9, 33.4, 44.4, None),
    ("combat", "lstm", "reinforce"): (44.3, 19.6, 46.4, 49.5, None),
}
# (task, module, training, controller) -> score
SCORES = {
    (*column, controller): round(percent / 100, 3)
    for column, percents in _PERCENT.items()
    for controller, percent in zip(_CONTROLLERS, percents, strict=True)
    if percent is not None
}


def published_score(task: str, module: str, training: str, controller: str) -> float:
    return SCORES.get((task, module, training, controller), math.nan)

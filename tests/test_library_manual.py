import re
from pathlib import Path

MANUAL = Path(__file__).parents[1] / "docs/library.md"


def test_the_examples_run_and_the_handshake_beats_the_bare_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        exec(example, names)
    error = ((names["pictures"] - names["held_out"][:8] / 255) ** 2).mean()
    assert error < names["pairs"].query("speaker == 0 and listener == 1")["loss"].item() / 3
    assert type(names["noisy"][0].channel).__name__ == "Noisy"

import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import isolect
from isolect.cli import main


@pytest.fixture
def folders(strangers, held_out, tmp_path):
    ann, ben = tmp_path / "ann", tmp_path / "ben"
    for folder, agent in zip((ann, ben), strangers, strict=True):
        isolect.save_agent(agent, folder / "agent")
    (ann / "photos").mkdir()
    for number, image in enumerate(held_out[:12]):
        Image.fromarray(image.reshape(28, 28)).save(ann / f"photos/{number:02}.png")
    return ann, ben


@pytest.mark.slow
def test_two_processes_with_separate_folders_exchange_only_two_files(folders, strangers, held_out):
    def run(folder, command):
        program = [sys.executable, "-c", "from isolect.cli import main; main()"]
        subprocess.run([*program, *command.split()], cwd=folder, check=True)

    ann, ben = folders
    run(ann, "introduce agent -o hello --anchors 32")
    run(ann, "speak agent photos -o message")
    for name in ("hello", "message"):
        shutil.copy(ann / name, ben)
    shutil.rmtree(ann)
    run(ben, "accept hello agent -o translator")
    run(ben, "listen agent message --translator translator -o heard")

    speaker, listener = strangers
    expected = listener.listen(isolect.handshake(*strangers, 32)(speaker.speak(held_out[:12])))
    np.testing.assert_allclose(np.load(ben / "heard/samples.npy"), expected, atol=0.02)
    picture = np.asarray(Image.open(ben / "heard/11.png")) / 255
    np.testing.assert_allclose(picture, expected[11].reshape(28, 28).clip(0, 1), atol=0.02)


def test_mistakes_are_named_and_write_nothing(folders, held_out, monkeypatch):
    monkeypatch.chdir(folders[0].parent)
    np.save("real.npy", held_out[:3])
    for command, complaint in [
        ("introduce ann/agent -o hello --real real.npy", None),
        ("accept hello ben/agent -o translator --real real.npy", None),
        ("speak ann/agent ann/photos -o message", None),
        ("speak ben/agent real.npy -o reply --value-bits 8", None),
        ("listen ben/agent reply -o own", None),
        ("accept hello ben/agent -o new", "3 real samples"),
        ("accept message ben/agent -o new", "no packet"),
        ("introduce ann/agent -o ann/agent", "one of this command's inputs"),
        ("speak ann/agent ben -o new", "holds no images"),
        ("listen ben/agent message -o new", "another speaker"),
        ("listen ben/agent reply --translator translator -o new", "another speaker"),
        ("listen ann/agent message --translator translator -o new", "another listener"),
        ("listen ben/agent message --translator hello -o new", "damaged"),
        ("listen ben/agent message --translator translator -o ann", "not empty"),
    ]:
        result = CliRunner().invoke(main, command)
        assert result.exit_code == bool(complaint), command
        assert (complaint or "Wrote") in result.output, command
        assert not (folders[0].parent / "new").exists()

import base64
import shlex
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from isolect.claims.answer import answer
from isolect.data.dataset import Dataset, save_dataset
from isolect.errors import IsolectError
from isolect.figures.report import rebuild_command, write_report
from isolect.pipeline import catalog
from isolect.pipeline.gather import gather
from isolect.tables import read_table, write_table

AWKWARD = r"<b>$5 | $\x & *é*"
LOSSES = {"ae": [0.2, 0.2, 0.2], "vq32": [0.15, 0.15, 0.15]}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_tables_become_verdicts_and_a_self_contained_page(make_pairs, tmp_path):
    write_table(make_pairs(LOSSES, dataset_title=AWKWARD), tmp_path / "fig5_mnist.parquet")
    out = tmp_path / "out"
    gather(tmp_path, out)

    claims = read_table(out / "claims.parquet").set_index("claim")
    assert claims["verdict"].to_dict() == {
        "vq32_beats_ae": "reproduced",
        "vq32_margin": "reproduced",
    }
    readable = (out / "claims.md").read_text(encoding="utf-8")
    assert "\n2 reproduced, 0 not reproduced, 0 inconclusive.\n\n| Fig. |" in readable
    assert "| 32.1% | 25.0% | 25.0% to 25.0% | **reproduced** |" in readable
    assert r"\<b\>\$5 \| \$\\x \& \*é\*" in readable

    page = Page(out / "report.html")
    assert AWKWARD in page.text
    assert "vq320.15001.00000.01000.500086%" in page.text  # 0.85 of the 0.99 down to the own loss
    assert "b" not in dict(page.tags)
    assert page.text.index("2 reproduced") < page.text.index("results/figures/fig5_mnist.pdf")
    picture = base64.b64encode((out / "fig5_mnist.png").read_bytes()).decode()
    links = {attrs[name] for _, attrs in page.tags for name in ("src", "href") if name in attrs}
    assert links == {"#verdicts", "#figures", "#fig5_mnist", f"data:image/png;base64,{picture}"}


def test_a_report_needs_no_claims(make_pairs, tmp_path):
    write_table(make_pairs(LOSSES), table := tmp_path / "pairs.parquet")
    Image.new("L", (1, 1)).save(tmp_path / "figure.png")
    captions = [{"stem": "own", "title": "Mine", "caption": "Words.", "target": "own.pdf"}]
    drawings, template = {"own": tmp_path / "figure.pdf"}, catalog.template("report.html")
    write_report(tmp_path / "report.html", {"own": table}, drawings, captions, template)
    text = Page(tmp_path / "report.html").text
    assert "Words." in text
    assert "Verdicts" not in text


def test_a_folder_without_tables_is_refused(tmp_path):
    with pytest.raises(IsolectError, match="no figure's table"):
        gather(tmp_path, tmp_path / "out")


def test_the_rebuild_command_survives_a_shell(make_pairs):
    target = "results/figures/fig5_my data; $x.pdf"
    assert shlex.split(rebuild_command(target, make_pairs(LOSSES)))[3:] == [
        target,
        "--config",
        "scale=laptop",
        "seeds=[0,1,2]",
    ]


def test_a_run_that_left_agents_out_says_so_wherever_it_is_shown(make_pairs, tmp_path):
    write_table(make_pairs(LOSSES, most_agents=3), tmp_path / "fig5_mnist.parquet")
    gather(tmp_path, out := tmp_path / "out")
    label = "subset: at most 3 agents, overlap 0.1"
    assert (out / "claims.md").read_text(encoding="utf-8").count(label) == 2
    page = Page(out / "report.html")
    assert page.text.count(label) == 2 and "agents=3" in page.text
    assert label in dict(page.tags)["img"]["alt"]  # the same line as the figure's footer


@pytest.mark.parametrize(
    ("stranger", "shuffled", "own", "words"),
    [
        (0.2, 0.21, 0.01, "do not understand each other"),
        (0.6, 1.0, 0.01, "less than guessing"),
        (0.2, 1.0, 0.01, "understand each other in part"),
        (0.02, 1.0, 0.01, "about as well as their own listeners"),
        (0.3, 1.0, 0.3, "did not learn or collapsed"),
    ],
)
def test_the_answer_follows_the_table(make_pairs, stranger, shuffled, own, words):
    first = answer(make_pairs({"mine": [stranger]}, {"mine": [shuffled]}, own=own))[0]
    assert first.startswith("With mine, ")
    assert words in first


def test_the_answer_names_every_channel_and_the_default_handshake(make_pairs):
    losses = {"ae": [0.2], "vq8": [0.15], "mine": [1.0]}
    handshakes = pd.DataFrame(
        {"channel": ["ae", "ae", "mine"], "default": [True, False, True], "loss": [0.012, 9, 0.6]}
    ).assign(own_loss=0.01, blind_loss=0.5)
    text = " ".join(answer(make_pairs(losses), handshakes)).replace("\N{EN DASH}", " to ")
    assert text == (
        "With ae and vq8, strangers understand each other in part. A stranger's loss is 0.15 to "
        "0.20 (1.0 with a wrong message), against 0.010 for the speaker's own listener. With mine, "
        "strangers do not understand each other: the right message is hardly better than a wrong "
        "one. A stranger's loss is 1.0 (1.0 with a wrong message), against 0.010 for the speaker's "
        "own listener. Guessing the mean sample, with no message, scores 0.50. Between strangers, "
        "vq8 has the lowest loss. After a handshake on public anchors, which shares no real data, "
        "a stranger's loss with ae and mine is 0.012 to 0.60, or 1.2 to 60.0 times "
        "those speakers' 0.010 with their own listeners. "
        "With mine, that is still no better than no message. Then ae has "
        "the lowest loss. This rests on 1 seed at laptop scale, so small differences between "
        "channels may be chance."
    )


def test_a_report_opens_with_the_answer_then_pictures_then_what_was_read(make_pairs, tmp_path):
    write_table(make_pairs(LOSSES), table := tmp_path / "pairs.parquet")
    Image.new("L", (1, 1)).save(tmp_path / "figure.png")
    samples = np.arange(130, dtype=np.uint8).reshape(-1, 1, 1, 1)
    data = Dataset.from_samples(samples, ["a"] * 60 + ["<b>"] * 70, notes=["Left out: column id."])
    save_dataset(data, stored := tmp_path / "data.safetensors")
    stems = ["fig5_mnist", "handshake_pictures_mnist"]
    write_report(
        tmp_path / "report.html",
        dict.fromkeys(stems, table),
        dict.fromkeys(stems, tmp_path / "figure.pdf"),
        [{"stem": s, "title": f"Title of {s}", "caption": "", "target": ""} for s in stems],
        catalog.template("report.html"),
        datasets={"mnist": stored},
        validation_per_class={"mnist": 7},
    )
    text = Page(tmp_path / "report.html").text
    order = ["in part", "Title of hand", "'<b>'", "column id", "7 to validation", "Title of fig5"]
    assert sorted(order, key=text.index) == order
    assert text.count("Title of hand") == 1

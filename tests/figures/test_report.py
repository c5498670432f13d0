import base64
import shlex
from html.parser import HTMLParser

import pandas as pd
import pytest
from PIL import Image

from isolect.errors import IsolectError
from isolect.figures.paper import overlap, reconstructions
from isolect.figures.render import render
from isolect.figures.report import rebuild_command, write_report
from isolect.pipeline import catalog
from isolect.pipeline.gather import gather, main
from isolect.storage import read_json, sha256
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
    assert links == {"#figures", "#fig5_mnist", f"data:image/png;base64,{picture}"}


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


def test_fig5_shows_each_channels_four_losses(make_pairs):
    shuffled = {"ae": [0.2] * 3, "vq32": [0.29] * 3}
    tables = [make_pairs(LOSSES, shuffled, overlap=p) for p in (0.1, 0.5)]
    _, ae, vq32 = overlap.draw(pd.concat(tables, ignore_index=True)).axes
    heights = [line.get_ydata()[0] for line in vq32.lines]
    assert heights == pytest.approx([0.15, 0.29, 0.01, 0.5])
    assert ae.get_title().endswith("\n0% understood")
    assert vq32.get_title().endswith("\n50% understood")
    assert ae.get_ylim() == vq32.get_ylim()


@pytest.mark.parametrize("shape", [[4], [2, 2, 1], [2, 1, 3]])
def test_class_names_stay_text_and_drawings_repeat(tmp_path, monkeypatch, shape):
    values = [0.5] * (6 if 3 in shape else 4)
    row = {"channel": "ae", "sample": 0, "class_name": r"$\x$", "loss": 0.1, "shape": shape}
    views = ["original", "own listener", "stranger"]
    table = pd.DataFrame([{**row, "view": view, "values": values} for view in views])
    assert reconstructions.draw(table).axes[0].get_title() == r"$\x$"
    write_table(table, tmp_path / "table.parquet")
    for epoch in ("1", "99999"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        draw = "isolect.figures.paper.reconstructions:draw"
        render(tmp_path / epoch / "figure.pdf", tmp_path / "table.parquet", draw)
    for name in ("figure.pdf", "figure.png"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "99999" / name).read_bytes()


def test_a_run_that_left_agents_out_says_so_wherever_it_is_shown(make_pairs, tmp_path):
    write_table(make_pairs(LOSSES, most_agents=3), tmp_path / "fig5_mnist.parquet")
    gather(tmp_path, out := tmp_path / "out")
    label = "subset: at most 3 agents, overlap 0.1"
    assert (out / "claims.md").read_text(encoding="utf-8").count(label) == 2
    page = Page(out / "report.html")
    assert page.text.count(label) == 2 and "agents=3" in page.text
    assert label in dict(page.tags)["img"]["alt"]  # the same line as the figure's footer


def test_claims_gathered_from_several_runs_can_be_published_beside_them(make_pairs, tmp_path):
    write_table(make_pairs(LOSSES), tmp_path / "fig5_mnist.parquet")
    main([str(tmp_path), str(tmp_path / "out"), "--publish"], standalone_mode=False)
    hashes = read_json(tmp_path / "claims.json", "publication")["sha256"]
    for folder in (tmp_path, tmp_path / "out"):
        assert hashes == {name: sha256(folder / name) for name in ("claims.md", "claims.parquet")}

import copy
import warnings

import matplotlib as mpl
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.font_manager import fontManager
from PIL import Image

from isolect.claims.labels import provenance
from isolect.figures import style
from isolect.figures.paper import curves, overlap, reconstructions, shared_start, sweeps
from isolect.figures.render import render
from isolect.tables import write_table

LOSSES = {"ae": [0.2, 0.2, 0.2], "vq32": [0.15, 0.15, 0.15]}
DOZEN = [
    *("ae", "vq1", "vq32", "masked_ae", "fsq8", "rvq4", "gumbel4", "awgn10", "rayleigh-2.5"),
    *("_mine", "32", "a_channel_with_a_long_name"),
]


def heights(figure):
    return {round(float(y), 9) for ax in figure.axes for line in ax.lines for y in line.get_ydata()}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(DOZEN) | st.text("abvq12_", min_size=1, max_size=4), max_size=30))
def test_every_channel_has_a_look_of_its_own(names):
    lines = style.channel_lines(names)
    assert len({(line["color"], line["marker"]) for line in lines.values()}) == len(names)
    first_ten = style.channel_lines(sorted(names)[:10])
    assert len({line["color"] for line in first_ten.values()}) == len(first_ten)


@pytest.mark.parametrize(
    ("draw", "overlaps"),
    [(overlap.draw, [0.1]), (overlap.draw, [0.1, 0.9]), (sweeps.draw_tokens, [0.1])],
)
def test_a_dozen_channels_are_all_drawn(make_pairs, draw, overlaps):
    losses = {name: [(100 + number) / 1000] for number, name in enumerate(DOZEN)}
    figure = draw(pd.concat([make_pairs(losses, overlap=p) for p in overlaps], ignore_index=True))
    assert {loss for (loss,) in losses.values()} <= heights(figure)
    named = [*figure.axes[0].get_xticklabels(), *figure.legends[0].get_texts()]
    assert set(DOZEN) <= {text.get_text().split("\n")[0] for text in named}


@pytest.mark.parametrize(
    ("draw", "loss"),
    [(curves.draw_training, "validation_loss"), (curves.draw_cross_training, "test_loss")],
)
def test_a_dozen_channels_curves_are_all_drawn(make_records, draw, loss):
    losses = [number / 16 for number in range(1, 13)]
    tables = [make_records(channel=DOZEN, step=step, loss=7, **{loss: losses}) for step in (1, 9)]
    assert set(losses) <= heights(draw(pd.concat(tables, ignore_index=True)))


@pytest.mark.parametrize("draw", [overlap.draw, sweeps.draw_tokens])
def test_a_collapsed_channel_does_not_flatten_the_others(make_pairs, draw):
    losses = {"ae": [0.14] * 3, "vq1": [1, 3, 60], "vq32": [0.2] * 3}
    for ax in draw(make_pairs(losses, losses, blind=0.07)).axes[:2]:
        to_height = (ax.transData - ax.transAxes).transform
        ae, vq32, collapsed = to_height([(0, 0.14), (0, 0.2), (0, 60)])[:, 1]
        assert vq32 - ae > 0.08
        assert collapsed < 1


def test_understanding_is_drawn_against_the_share_of_the_start(make_pairs):
    starts = [(False, 1.0, 1.0), (True, 0.25, 0.8), (True, 1.0, 0.2)]
    tables = [
        make_pairs({"ae": [loss]}, own=0, sweep="share", common_init=common, common_share=share)
        for common, share, loss in starts
    ]
    (ax,) = shared_start.draw(pd.concat(tables, ignore_index=True)).axes
    assert ax.lines[0].get_xydata().round(6).tolist() == [[0, 0], [25, 20], [100, 80]]


def test_the_overlap_shown_is_the_one_reached(make_pairs):
    low = make_pairs(LOSSES, overlap=0.1, overlap_reached=0.0712)
    both = pd.concat([low, make_pairs(LOSSES, overlap=0.5, overlap_reached=0.5)], ignore_index=True)
    assert overlap.draw(low).axes[0].get_title() == "Overlap p = 0.071"
    assert list(overlap.draw(both).axes[0].lines[0].get_xdata()) == [0.071, 0.5]
    assert "overlap reached: 0.071, 0.5" in provenance(both)


def picture_table(name):
    row = {"channel": "ae", "sample": 0, "class_name": name, "loss": 0.1, "shape": [1]}
    views = ["original", "own listener", "stranger"]
    return pd.DataFrame([{**row, "view": view, "values": [0.5], "seed": 0} for view in views])


def test_the_footer_can_be_dropped(tmp_path):
    write_table(picture_table("a"), table := tmp_path / "table.parquet")
    for footer in (True, False):
        render(tmp_path / f"{footer}.pdf", table, f"{reconstructions.__name__}:draw", footer)
    full, bare = (Image.open(tmp_path / f"{footer}.png") for footer in (True, False))
    inches = reconstructions.draw(picture_table("a")).get_figheight()
    assert bare.height == pytest.approx(220 * inches, abs=1)
    assert full.height > bare.height + 20


def test_chinese_is_drawn_if_the_system_has_a_font(tmp_path, monkeypatch):
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0)), pen.lineTo((0, 800)), pen.lineTo((800, 0)), pen.closePath()
    glyphs = dict.fromkeys([".notdef", "cat"], pen.glyph())
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord("猫"): "cat"})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Microsoft YaHei", "styleName": "Regular", "psName": "Y"})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(tmp_path / "font.ttf")
    monkeypatch.setattr(fontManager, "ttflist", copy.copy(fontManager.ttflist))
    fontManager.addfont(tmp_path / "font.ttf")

    write_table(picture_table("猫"), table := tmp_path / "table.parquet")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph .* missing")
        render(tmp_path / "figure.pdf", table, f"{reconstructions.__name__}:draw")
    with style.theme():
        assert mpl.rcParams["font.family"][0] == "DejaVu Sans"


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


def test_a_name_that_ends_like_a_float_stays_whole(make_pairs):
    pairs = make_pairs(LOSSES).assign(dataset_title="Survey v2.0", steps=300.0)
    assert {"data: Survey v2.0", "steps: 300"} <= set(provenance(pairs).split("  ·  "))

import math

import pandas as pd
import pytest

from isolect.claims import strangers, training
from isolect.claims.flags import agent_flags
from isolect.claims.verdicts import as_row


def by_name(claims):
    return {claim.name: as_row(claim) for claim in claims}


def outcome(row):
    return pytest.approx(row["measured"]), row["verdict"], row["flags"]


def test_channels_are_compared_within_each_seed(make_pairs):
    # The seeds differ far more than the channels, so only a paired interval can decide.
    ae = [0.1, 0.2, 0.4]
    pairs = make_pairs({"ae": ae, "vq32": [0.9 * x for x in ae], "vq1": [1.02 * x for x in ae]})
    rows = by_name(strangers.channel_claims(pairs))
    assert outcome(rows["vq32_beats_ae"]) == (0.1, "reproduced", "")
    assert outcome(rows["vq32_margin"]) == (0.1, "not reproduced", "")  # under half of 32.1%
    assert outcome(rows["vq1_matches_ae"]) == (-0.02, "reproduced", "")
    assert rows["vq32_margin"]["paper"] == 0.321


def test_losses_are_averaged_over_overlaps_before_they_are_compared(make_pairs):
    low = make_pairs({"ae": [0.3], "vq32": [0.1]}, overlap=0.1, dataset="own")
    high = make_pairs({"ae": [0.1], "vq32": [0.1]}, overlap=0.9, dataset="own")
    rows = by_name(strangers.channel_claims(pd.concat([low, high], ignore_index=True)))
    assert list(rows) == ["vq32_beats_ae"]  # vq1 was not run, and the paper has no margin here
    assert outcome(rows["vq32_beats_ae"]) == (0.5, "inconclusive", "")
    assert math.isnan(rows["vq32_beats_ae"]["paper"])


@pytest.mark.parametrize(("shuffled_vq32", "echoed"), [(0.5, True), (0.9, False), (1.5, False)])
def test_a_difference_that_wrong_messages_show_too_is_flagged(make_pairs, shuffled_vq32, echoed):
    shuffled = {"ae": [1.0] * 3, "vq32": [shuffled_vq32] * 3}
    pairs = make_pairs({"ae": [0.2] * 3, "vq32": [0.1] * 3}, shuffled)
    flags = "shuffled control shows it too" if echoed else ""
    row = by_name(strangers.channel_claims(pairs))["vq32_beats_ae"]
    assert outcome(row) == (0.5, "reproduced", flags)


def test_strangers_worse_than_the_blind_guess_are_flagged(make_pairs):
    pairs = make_pairs({"ae": [0.2], "vq32": [0.1]}, blind=0.07)
    assert next(strangers.channel_claims(pairs)).flags == ["no better than blind"]


def test_the_claims_are_judged_apart_for_each_start_and_recipe(make_pairs):
    def table(sweep, common_init, common_part="all", recipe="robust", **losses):
        per_seed = {channel: [loss] * 3 for channel, loss in losses.items()}
        start = {"common_init": common_init, "common_part": common_part}
        return make_pairs(per_seed, sweep=sweep, recipe=recipe, **start)

    tables = [
        table("overlap", False, ae=0.2, vq32=0.3),
        table("overlap", True, ae=0.04, vq32=0.03),
        table("tokens", True, vq1=0.08, vq4=0.02),
        table("share", True, ae=0.3, vq32=0.1),
        table("recipe", True, ae=0.04, vq32=0.02),
        table("recipe", True, recipe="reference", vq32=0.08),
        table("recipe", True, "networks", "reference", vq32=0.3),
        table("recipe", False, vq32=0.3),
    ]
    rows = by_name(strangers.shared_start_claims(pd.concat(tables, ignore_index=True)))
    assert outcome(rows["vq32_beats_ae"]) == (-0.5, "not reproduced", "")
    assert outcome(rows["vq32_margin_shared_start"]) == (0.25, "reproduced", "")
    assert outcome(rows["tokens_help_shared_start"]) == (-0.5, "reproduced", "")
    assert outcome(rows["vq32_robust_beats_ae_shared_start"]) == (0.5, "reproduced", "")
    assert outcome(rows["vq32_reference_beats_ae_shared_start"]) == (-1, "not reproduced", "")
    assert "tokens_help" not in rows


def test_failed_agents_are_counted_and_named(make_pairs):
    tables = [
        make_pairs({"ae": [0.2]}),
        make_pairs({"vq1": [0.2]}, own=0.3, codes_used=2),
        make_pairs({"vq2": [0.2]}, codes_used=11),
        make_pairs({"vae": [0.2]}, {"vae": [0.2]}, own=0.2),
    ]
    assert agent_flags(pd.concat(tables, ignore_index=True)) == [
        "too many agents failed",
        "did not learn: 3 of 12 agents (vq1)",
        "collapsed: 6 of 12 agents (vq1, vae)",
    ]


def test_trends_are_changes_per_doubling(make_pairs):
    tokens = make_pairs({"ae": [0.01] * 3, "vq1": [0.4] * 3, "vq2": [0.2] * 3, "vq8": [0.05] * 3})
    assert outcome(as_row(*strangers.token_claims(tokens))) == (-0.5, "reproduced", "")
    sizes = [make_pairs({"vq1": [x] * 3}, codebook_size=n) for n, x in [(16, 0.1), (64, 0.4)]]
    row = as_row(*strangers.codebook_size_claims(pd.concat(sizes, ignore_index=True)))
    assert outcome(row) == (1.0, "not reproduced", "")


def test_appendix_claims_use_only_their_own_overlaps(make_pairs):
    losses = {0.1: (0.4, 0.2, 0.15), 0.9: (0.1, 0.9, 0.01), 0.95: (0.1, 0.1, 0.2)}
    tables = [
        make_pairs({"ae": [ae] * 3, "vq32": [vq] * 3, "vae": [vae] * 3}, overlap=p)
        for p, (ae, vq, vae) in losses.items()
    ]
    rows = by_name(strangers.vae_claims(pd.concat(tables, ignore_index=True)))
    assert outcome(rows["low_overlap_vq32_beats_ae"]) == (0.5, "reproduced", "")
    assert outcome(rows["low_overlap_vae_beats_vq32"]) == (0.25, "reproduced", "")
    assert outcome(rows["high_overlap_vae"]) == (0.5, "not reproduced", "")


def test_a_hybrids_agents_are_not_blamed_for_half_a_message(make_pairs):
    tables = [
        make_pairs({"hybrid_vae_vq16": [loss] * 3}, own=own, part=part, overlap=p)
        for part, loss, own in [
            ("both", 0.3, 0.01),
            ("discrete", 0.1, 0.4),
            ("continuous", 0.2, 0.4),
        ]
        for p in (0.1, 0.99)
    ]
    rows = by_name(strangers.hybrid_claims(pd.concat(tables, ignore_index=True)))
    assert outcome(rows["low_overlap_vae_half_wins"]) == (-1.0, "not reproduced", "")
    assert outcome(rows["high_overlap_discrete_half_wins"]) == (0.5, "reproduced", "")


def test_a_hybrid_whose_one_half_says_nothing_has_collapsed(make_pairs):
    losses = {"hybrid_vae_vq16": [0.2]}
    tables = [make_pairs(losses), make_pairs(losses, losses, own=0.2, part="continuous")]
    assert agent_flags(pd.concat(tables, ignore_index=True)) == [
        "too many agents failed",
        "collapsed: 3 of 3 agents (hybrid_vae_vq16)",
    ]


def test_evenness_that_comes_from_more_look_ups_is_flagged(make_records):
    usage = make_records(
        channel=["vq1", "vq2"] * 2,
        counting=["all", "all", "equal", "equal"],
        share_variance=[4, 1, 4, 5],
    )
    row = as_row(*training.evenness_claims(usage))
    assert outcome(row) == (-0.75, "reproduced", "control disagrees")


def test_full_use_is_judged_late_and_by_the_worst_model_of_eight_tokens_or_more(make_records):
    curves = make_records(
        channel=["vq4", "vq8", "vq8", "vq32"],
        step=[100, 10, 100, 100],
        used_all=[0.1, 0.2, 0.95, 1.0],
        used_equal=0.93,
    )
    assert outcome(as_row(*training.full_use_claims(curves))) == (0.95, "reproduced", "")


def test_quantisation_loss_is_judged_late(make_records):
    curves = make_records(
        channel=["vq1", "vq2"] * 2, step=[10, 10, 100, 100], quantisation_loss=[9, 1, 2, 3]
    )
    assert outcome(as_row(*training.quantisation_claims(curves))) == (0.5, "reproduced", "")


@pytest.mark.parametrize(("shape", "flags"), [(0.99, "control disagrees"), (0.5, "")])
def test_codebooks_that_only_shrink_are_flagged(make_records, shape, flags):
    distances = make_records(
        channel="vq1", step=[9, 5, 1], eq5_distance=[1, 4, 0.1], shape_distance=[shape, 1, 1]
    )
    row = as_row(*training.distance_claims(distances))
    assert outcome(row) == (-0.75, "reproduced", flags)


def test_the_reference_recipes_transient_is_no_convergence(make_records):
    columns = {"step": [1, 15, 45, 300], "eq5_distance": [1e5, 400, 10, 15], "shape_distance": 1}
    tables = [make_records(channel=c, recipe="reference", **columns) for c in ("vq1", "vq32")]
    rows = by_name(training.distance_claims(pd.concat(tables, ignore_index=True)))
    assert outcome(rows["codebooks_converge_vq32_reference"]) == (0.5, "not reproduced", "")
    unfinished = rows["codebooks_converge_vq1_reference"]
    assert (unfinished["verdict"], unfinished["direction"]) == ("inconclusive", "not measurable")


@pytest.mark.parametrize(
    ("unlearned", "collapsed", "verdict"),
    [(3, 0, "reproduced"), (0, 3, "reproduced"), (4, 0, "inconclusive"), (2, 2, "inconclusive")],
)
def test_a_verdict_stands_with_up_to_a_quarter_of_failed_agents(
    make_pairs, unlearned, collapsed, verdict
):
    pairs = make_pairs({"ae": [0.2] * 3, "vq32": [0.1] * 3}, codes_used=400)
    pairs = pairs[(pairs["speaker"] < 2) & (pairs["listener"] < 2)].copy()  # 12 agents
    own = pairs.index[pairs["speaker"] == pairs["listener"]]
    pairs.loc[own[:unlearned], "loss"] = 0.4
    pairs.loc[own[::-1][:collapsed], "codes_used"] = 1
    # Agents outside the comparison do not count.
    pairs = pd.concat([pairs, make_pairs({"mine": [0.2] * 3}, own=0.5)], ignore_index=True)
    row = by_name(strangers.channel_claims(pairs))["vq32_beats_ae"]
    assert (row["measured"], row["verdict"]) == (0.5, verdict)


def test_a_collapse_voids_every_claim_about_training_but_those_about_the_use_of_codes(make_records):
    table = make_records(
        channel=["ae", "vq8", "vq8", "vq8", "vq16", "vq16", "vq16"],
        step=[100, 50, 100, 100, 50, 100, 100],
        counting=["all", "all", "all", "equal", "all", "all", "equal"],
        other=[0, 0, 1, 1, 0, 1, 1],
        **dict.fromkeys(
            ["share_variance", "quantisation_loss", "test_loss"], (1, 4, 4, 4, 2, 2, 2)
        ),
        **dict.fromkeys(["eq5_distance", "shape_distance", "cosine"], (1, 2, 1, 1, 2, 1, 1)),
        used_all=0.1,
        used_equal=0.1,
        codes_used=1,
    )
    about_use = training.evenness_claims, training.full_use_claims, training.quantisation_claims
    verdicts = [as_row(*judge(table))["verdict"] for judge in about_use]
    assert verdicts == ["reproduced", "not reproduced", "not reproduced"]
    for judge in (training.difference_claims, training.distance_claims, training.speed_claims):
        healthy = table[table["channel"] != "ae"] if judge is training.distance_claims else table
        assert {as_row(c)["verdict"] for c in judge(healthy)} == {"inconclusive"}
        assert {as_row(c)["verdict"] for c in judge(healthy.assign(codes_used=99))} == {
            "reproduced"
        }


def test_masked_channels_and_the_hybrid_with_ae_are_ranked(make_pairs):
    masked = {"masked_ae": [0.4] * 3, "masked_vq16": [0.1] * 3, "masked_vae": [0.2] * 3}
    halves = {"both": 0.05, "discrete": 0.3, "continuous": 0.4}
    tables = [make_pairs({"hybrid_ae_vq16": [x] * 3}, part=part) for part, x in halves.items()]
    tables += [make_pairs(masked), make_pairs({"hybrid_vae_vq16": [0.01] * 3}, part="discrete")]
    rows = by_name(strangers.masked_claims(pd.concat(tables, ignore_index=True)))
    assert {name.removeprefix("low_overlap_"): outcome(row) for name, row in rows.items()} == {
        "masked_vq16_beats_masked_ae": (0.75, "reproduced", ""),
        "masked_vae_beats_masked_vq16": (-1.0, "not reproduced", ""),
        "discrete_half_beats_ae_half": (0.25, "reproduced", ""),
    }


@pytest.mark.parametrize("column", ["size", "network"])  # the second is format 1's
def test_the_papers_network_is_judged_alone(make_pairs, column):
    tables = [
        make_pairs({"ae": [0.2] * 3, "vq1": [0.2] * 3, "vq32": [x] * 3}, **{column: size})
        for size, x in [("laptop", 0.3), ("paper", 0.15)]
    ]
    rows = by_name(strangers.paper_network_claims(pd.concat(tables, ignore_index=True)))
    assert {name: outcome(row)[:2] for name, row in rows.items()} == {
        "vq32_beats_ae_paper_network": (0.25, "reproduced"),
        "vq32_margin_paper_network": (0.25, "reproduced"),
        "vq1_matches_ae_paper_network": (0, "reproduced"),
    }


def test_fig8_judges_each_sweep_on_its_own_rows(make_pairs):
    left = make_pairs({"ae": [0.1] * 3, "vq32": [0.2] * 3}, sweep="overlap")
    right = make_pairs({"ae": [0.45] * 3, "vq16": [0.4] * 3, "vq32": [0.1] * 3}, sweep="tokens")
    rows = by_name(strangers.channel_and_token_claims(pd.concat([left, right], ignore_index=True)))
    assert outcome(rows["vq32_beats_ae"]) == (-1.0, "not reproduced", "")
    assert outcome(rows["tokens_help"]) == (-0.75, "reproduced", "")


def test_codebooks_differ_if_codes_resemble_their_fellows_more(make_records):
    table = make_records(
        channel="vq1", agent=[0, 0, 1, 1], other=[0, 1, 0, 1], cosine=[0.9, 0.2, 0.4, 0.7]
    )
    assert outcome(as_row(*training.difference_claims(table))) == (0.5, "reproduced", "")


def test_ae_must_beat_the_fastest_discrete_channel(make_records):
    curves = make_records(
        channel=["ae", "vq1", "vq4", "vq4", "mine"],
        step=[9, 9, 9, 1, 9],
        test_loss=[0.15, 0.4, 0.1, 7, 0.01],
    )
    rows = by_name(training.speed_claims(curves))
    assert outcome(rows["tokens_learn_faster"]) == (-0.5, "reproduced", "")
    assert outcome(rows["ae_learns_fastest"]) == (-0.5, "not reproduced", "")

"""Run by one_node_slurm.sh, which starts the cluster."""

import os

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("ISOLECT_TEST_SLURM" not in os.environ, reason="needs one_node_slurm.sh"),
]


def test_a_cluster_gives_the_same_hashes(empty, original):
    polling = [
        "--slurm-status-command=squeue",  # this cluster keeps no accounts
        "--slurm-init-seconds-before-status-checks=3",
        "--seconds-between-status-checks=3",
    ]
    empty.run("snakemake", "--profile", "profiles/slurm", *polling)
    assert empty.run("scontrol", "show", "jobs").count("JobState=COMPLETED") == 4 + 4
    assert empty.hashes() == original.hashes()

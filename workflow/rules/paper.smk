# The paper's figures, each on all of the config's datasets: snakemake fig5


rule fig2:
    """Fig. 2. The codebooks of agents that each learned alone on all the data."""
    input:
        build.figure("fig2"),
    localrule: True


rule fig4:
    """Fig. 4. One message, two listeners."""
    input:
        build.figure("fig4"),
    localrule: True


rule fig5:
    """Fig. 5. Loss between strangers against the overlap of their data."""
    input:
        build.figure("fig5"),
    localrule: True


rule fig6:
    """Fig. 6. Loss against the number of tokens."""
    input:
        build.figure("fig6"),
    localrule: True


rule fig7:
    """Fig. 7. One message, two listeners who saw nearly the same data."""
    input:
        build.figure("fig7"),
    localrule: True


rule fig8:
    """Fig. 8. Overlap and tokens, side by side."""
    input:
        build.figure("fig8"),
    localrule: True


rule fig9:
    """Fig. 9. Loss against the size of the codebook."""
    input:
        build.figure("fig9"),
    localrule: True


rule fig10:
    """Fig. 10. How evenly the codebook is used."""
    input:
        build.figure("fig10"),
    localrule: True


rule fig11:
    """Fig. 11. The share of the codebook used in one training step."""
    input:
        build.figure("fig11"),
    localrule: True


rule fig12:
    """Fig. 12. Quantisation loss during training."""
    input:
        build.figure("fig12"),
    localrule: True


rule fig13:
    """Fig. 13. The distance between agents' codebooks during training."""
    input:
        build.figure("fig13"),
    localrule: True


rule fig14:
    """Fig. 14. Learning together."""
    input:
        build.figure("fig14"),
    localrule: True


rule fig16:
    """Fig. 16. A message that is half continuous and half discrete."""
    input:
        build.figure("fig16"),
    localrule: True


rule figA1:
    """Fig. A1. Continuous, discrete and variational channels."""
    input:
        build.figure("figA1"),
    localrule: True


rule figA2:
    """Fig. A2. Masked and hybrid channels."""
    input:
        build.figure("figA2"),
    localrule: True


rule training:
    """Losses during training."""
    input:
        build.figure("training"),
    localrule: True


rule shared_start:
    """Figs. 5 and 6 when agents start from the same weights, or from partly the same."""
    input:
        build.figure("shared_start"),
    localrule: True


rule paper_network:
    """Does the small network mislead?"""
    input:
        build.figure("paper_network"),
    localrule: True

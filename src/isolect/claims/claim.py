from isolect.claims.verdicts import Claim, as_row  # noqa: F401

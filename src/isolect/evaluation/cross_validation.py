from isolect.evaluation.pairs import cross_validate_population  # noqa: F401

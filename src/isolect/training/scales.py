from isolect.training.settings import SCALES, settings_at  # noqa: F401

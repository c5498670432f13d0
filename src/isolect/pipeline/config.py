"""What config.yaml may hold."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    create_model,
    model_validator,
)

from isolect.errors import IsolectError
from isolect.settings import Count, Share, Whole, explained, matching
from isolect.training.settings import TrainingSettings

CONFIG_FILE = Path("config.yaml")
T = TypeVar("T")  # a `type` statement would put unreadable names in the schema


def _different[T](values: list[T]) -> list[T]:
    if not values or len(set(values)) < len(values):
        raise ValueError("use a list of one or more different values")
    return values


Several = Annotated[
    list[T],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    AfterValidator(_different),
]
Text = Annotated[str, Field(min_length=1)]
Name = Annotated[str, matching(r"\w+", "a name of letters, digits and underscores")]
Function = Annotated[str, matching(r"\w+(\.\w+)*:\w+", "module:function, such as my_code:build")]
Seed = Annotated[Whole, Field(lt=2**32)]


class _Section(BaseModel):
    """Only what the user has set is kept. `Plan` has the defaults."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            raise ValueError("use a mapping of settings, as in {name: value}")
        return {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}


_hints = get_type_hints(TrainingSettings, include_extras=True)
_choices: dict[str, Any] = {f.name: (_hints[f.name], None) for f in fields(TrainingSettings)}
del _choices["channel"]
Training: Any = create_model("Training", __base__=_Section, **_choices)


class _Choices(_Section):
    """Settings for all data, which one dataset can override."""

    figures: Several[Name] | None = None
    overlaps: Several[Share] | None = None
    validation_per_class: Count | None = None
    training: Training | None = None


class PerDataset(_Choices):
    path: Text | None = None


class OwnSource(_Section):
    path: Text
    label: Text | None = None
    title: Text | None = None
    size: Count | None = None
    parties: Count | None = None


class PaperNetwork(_Section):
    agents: Count | None = None
    steps: Count | None = None


class SharedStart(_Section):
    sweeps: Several[Literal["overlap", "tokens", "share", "recipe"]] | None = None
    independent: bool | None = None


class Config(_Choices):
    """Settings of isolect's workflow; docs/workflow.md explains them."""

    scale: Literal["smoke", "laptop", "paper"] | None = None
    seeds: Several[Seed] | None = None
    datasets: Several[Name] | None = None
    channels: Several[Text] | None = None
    claims: bool | None = None
    footer: bool | None = None
    tensorboard: bool | None = None
    agents: Annotated[Count, Field(ge=2)] | None = None
    data_folder: Text | None = None
    code_folders: Several[Text] | None = None
    paper_network: PaperNetwork | None = None
    shared_start: SharedStart | None = None
    commnet: dict[str, dict[str, Any]] | None = None
    per_dataset: dict[Name, PerDataset] | None = None
    sources: dict[Name, OwnSource] | None = None
    own_channels: dict[Name, Function] | None = None
    own_networks: dict[Name, Function] | None = None
    own_tasks: dict[Name, Function] | None = None
    own_settings: dict[str, Any] | None = None


class Population(Training):
    """The arguments of `agents(...)`: which population, and any of the training settings."""

    dataset: Name
    channel: Text = "vq32"
    overlap: Share | None = 0.1
    seed: Seed = 0
    agents: Count | None = None
    together: bool = False
    validation: bool = False


def population_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """The same as `Plan.population` takes them."""
    with explained(Population.model_fields):
        values = Population.model_validate(given).model_dump(exclude_none=True)
    values["validate"] = values.pop("validation")
    return values | ({"overlap": None} if given.get("overlap", 0) is None else {})


def check_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with their proper types, less those that were left empty."""
    sections = (Config, Training, PerDataset, OwnSource, PaperNetwork, SharedStart)
    with explained(dict.fromkeys(name for section in sections for name in section.model_fields)):
        return Config.model_validate(dict(config)).model_dump(exclude_unset=True)


def read_config(file: Path = CONFIG_FILE) -> dict[str, Any]:
    try:
        content = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise IsolectError(f"{file} is not valid YAML. Mend it:\n{error}") from error
    if not isinstance(content, dict):
        raise IsolectError(f"{file} holds no settings. Write them as lines like `seeds: [0]`.")
    return check_config(content)

"""Every setting of a training run. The TOML keys, the flags and the docs all come from here.

This module imports the game only to check a value, so that `--help` stays quick.
"""

import math
import os
from pathlib import Path
from typing import Any, Literal, Self

import pydantic
from pydantic import Field

from training.validation import BUDGETS, MAX_GROUP_NAME, first_problem

DEFAULT_DEALS = 100_000
# The opponents that stand for the run's own earlier weights, and how often each moves at random.
PAST, NOISY_PAST = "past", "noisy-past"
OWN_PAST = {PAST: 0.0, NOISY_PAST: 0.15}


class TrainConfig(pydantic.BaseModel):
    """The settings of a run, as keyword arguments. One value may stand for a list of one."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    players: tuple[int, ...] = Field((2,), description="Player counts; one network learns all.")
    rules: tuple[Any, ...] = Field(({},), description="Rule sets: presets or TOML files.")
    capture: Literal["choose", "best"] = Field("choose", description="Who picks among captures.")
    reward: Literal["margin", "win", "par"] = Field("margin", description="What to maximise.")
    deals: int | None = Field(
        None,
        ge=1,
        description=f"Stop after this many deals ({DEFAULT_DEALS:,} if no budget is set).",
    )
    seconds: float | None = Field(None, gt=0, description="Stop after this much wall time.")
    decisions: int | None = Field(
        None,
        ge=1,
        description="Stop after this many simulated decisions, as the benchmark counts them.",
    )
    seed: int = Field(0, ge=0, lt=1 << 63, description="Fixes the weights, deals and actions.")
    out: Path | None = Field(None, description="The run's folder; by default a new one in runs/.")
    group: str | None = Field(
        None,
        min_length=1,
        max_length=MAX_GROUP_NAME,
        description="The method's name in a tournament, shared by its seeds.",
    )
    init: Path | None = Field(None, description="A checkpoint to start from, or 'pretrained'.")

    opponents: tuple[str, ...] = Field(
        (),
        description=f"Agents for the other seats; '{PAST}' is the run's own earlier weights, "
        f"and '{NOISY_PAST}' those with {OWN_PAST[NOISY_PAST]:.0%} random moves.",
    )
    self_play: float = Field(
        0, ge=0, lt=1, description="The share of games that stay self-play beside opponents."
    )

    architecture: Literal["ranknet", "reader"] = Field(
        "ranknet", description="The network; a reader also infers the hands from the history."
    )
    width: int = Field(32, ge=1, le=1024, description="The per-rank network's width.")
    blocks: int = Field(1, ge=1, le=16, description="Its residual blocks.")
    critic_width: int = Field(32, ge=1, le=1024, description="The width of the critic.")
    critic_share: float = Field(
        0.25, gt=0, le=1, description="The share of positions that the critic learns from."
    )

    num_envs: int = Field(512, ge=1, le=1 << 16, description="Games at once; workers share them.")
    rollout_steps: int = Field(16, ge=1, le=256, description="Decisions in each game per update.")
    minibatches: int = Field(
        4, ge=1, le=4096, description="Gradient steps per pass over a rollout."
    )
    epochs: int = Field(1, ge=1, le=100, description="Passes over a rollout.")
    learning_rate: float = Field(
        0.02, gt=0, le=1e30, description="The first learning rate; it falls linearly to zero."
    )
    weight_decay: float = Field(0.01, ge=0, le=1, description="Decoupled, as in AdamW.")
    entropy_start: float = Field(0.03, ge=0, description="The entropy bonus at the start.")
    entropy_end: float = Field(0.01, ge=0, description="The entropy bonus at the end.")
    gae_lambda: float = Field(
        0.8, ge=0, le=1, description="GAE's lambda: 0 uses the critic, and 1 the final result."
    )
    clip: float = Field(0.2, gt=0, description="PPO clips each probability ratio to 1 ± this.")

    device: Literal["auto", "cpu", "cuda", "mps"] = Field("auto", description="Where to compute.")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="auto takes bfloat16 for built-in networks, where it is quicker."
    )
    threads: int = Field(
        2, ge=1, le=1024, description="Cores for a lone CPU process; the result is the same."
    )
    save_every: float = Field(60, ge=0, description="Seconds between saves of the resume state.")
    snapshots: int = Field(10, ge=0, le=1000, description="Evenly spaced checkpoints to keep.")

    eval_opponent: str | None = Field(
        None, description="Whom evaluations play; by default the run's only opponent, or greedy."
    )
    eval_deals: int | None = Field(
        None, ge=2, description="Deals in an evaluation; by default they grow with the run."
    )
    eval_every: int | None = Field(
        None, ge=1, description="Deals of training between evaluations; by default they grow too."
    )
    eval_openings: int | None = Field(
        None,
        ge=0,
        description="Openings of a small deck on which every evaluation measures exploitability; "
        "0 for none.",
    )

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except pydantic.ValidationError as error:
            raise ValueError(first_problem(error)) from None

    @classmethod
    def load(cls, path: str | Path, **changes: Any) -> Self:
        """The settings of a TOML file, with `changes` in place of what it says."""
        from ten_chinese_env.support.files import read_toml

        settings, no_budget = read_toml(path), dict.fromkeys(BUDGETS)
        budget = no_budget | {key: changes.pop(key) for key in no_budget.keys() & changes.keys()}
        try:
            return cls(**settings | changes | ({} if budget == no_budget else budget))
        except ValueError as error:
            try:
                cls(**settings)
            except ValueError as alone:
                if str(alone) == str(error):
                    raise ValueError(f"{path}: {error}") from error
            raise  # the file is not to blame

    def to_dict(self) -> dict[str, Any]:
        """Every setting but the run's folder, as JSON or TOML data."""
        return self.model_dump(mode="json", exclude={"out"}, exclude_none=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _normalise(cls, given: dict[str, Any]) -> dict[str, Any]:
        from ten_chinese_env.rules import Rules
        from ten_chinese_env.support import checks

        settings = {key: _without_numpy(value) for key, value in given.items()}
        for key, value in settings.items():
            if key not in cls.model_fields:
                raise checks.unknown("setting", key, cls.model_fields)
            if isinstance(value, bool):
                raise ValueError(f"{key} cannot be {str(value).lower()}")
        for key in settings.keys() & {"players", "rules", "opponents"}:
            if not isinstance(settings[key], list | tuple):
                settings[key] = (settings[key],)
            if not settings[key] and key != "opponents":
                raise ValueError(f"{key} cannot be empty")
        for players in settings.get("players", ()):
            checks.whole_number("players", players, 2, 4)
        if "rules" in settings:
            settings["rules"] = [Rules.load(each).to_dict() for each in settings["rules"]]
        if "opponents" in settings:
            settings["opponents"] = [
                str(each) if isinstance(each, Path) else each for each in settings["opponents"]
            ]
        if isinstance(settings.get("eval_opponent"), Path):
            settings["eval_opponent"] = str(settings["eval_opponent"])
        if all(settings.get(unit) is None for unit in BUDGETS):
            settings["deals"] = DEFAULT_DEALS
        return settings

    @pydantic.field_validator("out", "init")
    @classmethod
    def _expand_home(cls, path: Path | None) -> Path | None:
        """Expand `~`, as no shell does for a path in a TOML file."""
        return path and Path(os.path.expanduser(path))

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if len(given := [unit for unit in BUDGETS if getattr(self, unit) is not None]) > 1:
            raise ValueError(f"give {given[0]} or {given[1]} as the budget, not both")
        if self.minibatches > self.num_envs * self.rollout_steps:
            raise ValueError("minibatches cannot exceed num_envs times rollout_steps")
        if self.eval_openings == 1:
            raise ValueError("eval_openings must be 0, or at least 2 for an interval")
        if self.num_envs < self._fewest_envs():
            raise ValueError("num_envs is too small for so many players, rules and opponents")
        return self

    def _fewest_envs(self) -> int:
        return len(self.tables()) * (len(self.opponents) + (self.self_play > 0) or 1)

    def _envs_per_worker(self, workers: int) -> int:
        """The workers share `num_envs`, so that their number does not change an update's size."""
        return max(math.ceil(self.num_envs / workers), self._fewest_envs())

    def tables(self) -> list[Any]:
        """A `Table` for each pairing of a player count with a rule set."""
        from ten_chinese_env.table import Table

        return [
            Table(players, rules, reward=self.reward, capture=self.capture)
            for rules in self.rules
            for players in self.players
        ]


def _without_numpy(value: Any) -> Any:
    """pydantic reads a NumPy integer through a float, which would round a large seed."""
    if isinstance(value, list | tuple):
        return [_without_numpy(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value

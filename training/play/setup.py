"""What a player chooses before a game. Agents and rules are names from a `Lobby`'s lists."""

from pydantic import BaseModel, ConfigDict

from ten_chinese_env.matches import Match
from ten_chinese_env.rules import Rules


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


class Terms(Strict):
    """The arguments of a `Match`, which checks them."""

    deals: int | None = None
    target: int | None = None
    by: str = "points"

    def match(self) -> Match:
        return Match(self.deals, target=self.target, by=self.by)


class Setup(Strict):
    players: int
    opponents: list[str]  # in playing order after the person
    seat: int | None = None  # in the first deal; None draws for it
    rules: str = "standard"
    capture: str = "choose"
    match: Terms | None = None  # None is a single deal


def rules_name(rules: Rules) -> str:
    """What the page calls a rule set: its preset's name, if it has one."""
    return "custom" if str(rules) == repr(rules) else str(rules)

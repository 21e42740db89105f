"""The points in a result that are on no card."""

from typing import NamedTuple

from ten_chinese_env.core import RED_FIVES
from ten_chinese_env.display.text import payment_won, plays_shown
from ten_chinese_env.records.record import Record


class Bonus(NamedTuple):
    seat: int
    each: int  # what each opponent paid
    at_the_end: bool  # for holding both red fives, and not for taking one with the other


def red_fives_bonus(record: Record) -> Bonus | None:
    game = record.games[0]
    for seat, pile in enumerate(game["piles"].tolist()):
        if pile & RED_FIVES == RED_FIVES:
            if record.rules.red_fives_bonus and record.forfeit is None:
                return Bonus(seat, record.rules.red_fives_bonus, at_the_end=True)
            if paid := sum(payment_won(game, play) for play in plays_shown(game)):
                return Bonus(seat, paid, at_the_end=False)
    return None

"""`ten_chinese_env.describe`: what one seat knows, as text."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.cards import RANKS, card_label, cards_in
from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import matches
from ten_chinese_env.core.game import legal
from ten_chinese_env.core.house_rules import HOUSE_RULES
from ten_chinese_env.core.state import (
    CHOOSE_FOR_FLIP,
    FLIP,
    GAME,
    LAYOUT_START,
    OVER,
    PLAY,
    STOCK_START,
    Game,
)
from ten_chinese_env.core.worlds import hand_size, rebuild
from ten_chinese_env.display.text import card_labels, describe_play, describe_stage, plays_shown
from ten_chinese_env.observation import compact, views
from ten_chinese_env.worlds import draw_world

_NOTES = {
    "played": "ranks played from the hand (times)",
    "discarded": "of those, captured nothing (times)",
    "passed": "ranks left lying on the layout (turns)",
    "forgone": "most points given up by leaving a rank",
}


def describe(observation: Any, history: ArrayLike | None = None) -> str:
    """All that one observation shows, and the legal actions, for people and language models.

    Takes the dict or its vector, and lists the plays in order if it is given the env's `history()`.
    It reads nothing else, so it cannot give a hidden card away.
    """
    vector, game = _read(observation)
    seen = views(vector)
    seat, players, over = int(seen["seat"]), int(seen["players"]), game["phase"] == OVER
    unseen = np.flatnonzero(seen["unseen"]).tolist()
    lines = [f"You are seat {seat} of {players} players. {describe_stage(game)}."]
    lines += _describe_rules(game)
    lines += _describe_match(seen)
    if history is not None:
        lines += _describe_past(draw_world(vector, history, 0)[0])
    lines.append(f"Your hand: {card_labels(cards_in(game['hands'][seat]))}")
    lines.append(f"Layout: {card_labels(cards_in(game['layout']))}")
    if game["triple"]:
        lines.append(f"One capture takes all three of {card_labels(cards_in(game['triple']))}.")
    if bottom := np.flatnonzero(seen["peeked"]).tolist():
        lines.append(f"Bottom of the stock: {card_labels(bottom)}")
    lines.append(f"Unseen, in other hands or the stock: {card_labels(unseen)}")
    if not over:
        held = sum(hand_size(game, other) for other in range(players) if other != seat)
        lines.append(f"Cards in the stock: {len(unseen) + len(bottom) - held}")
    for other in range(players):
        held_by = "" if over else f", {hand_size(game, other)} in hand"
        lines.append(
            f"Seat {other}{' (you)' * (other == seat)}: {game['scores'][other]} points{held_by}"
        )
        lines.append(f"  pile: {card_labels(cards_in(game['piles'][other]))}")
        for name, meaning in _NOTES.items():
            by_rank = zip(RANKS, seen[name][(other - seat) % players], strict=True)
            if found := [f"{rank.replace('T', '10')} ({n:g})" for rank, n in by_rank if n]:
                lines.append(f"  {meaning}: {', '.join(found)}")
    if not over:
        lines += _describe_move(game, seat)
    return "\n".join(lines)


def _read(observation: Any) -> tuple[NDArray[Any], Game]:
    """The checked vector, and a game without its hidden cards."""
    if isinstance(observation, Mapping) and "observation" in observation:
        observation = observation["observation"]
    vector = np.asarray(observation)
    if vector.shape != (fields.OBSERVATION_SIZE,) or vector.dtype.kind not in "iuf":
        given = type(observation).__name__
        if vector.ndim:
            given = f"{vector.dtype} of shape {list(vector.shape)}"
        hint = "; for a batch, pass one row at a time" * (vector.ndim > 1)
        raise ValueError(
            f"describe takes one observation of {fields.OBSERVATION_SIZE} numbers, "
            f"not {given}{hint}"
        )
    problem = "this is not an observation that a game can give"
    for name, field in fields.OBSERVATION_FIELDS.items():
        part = vector[field.start : field.end].astype(np.float64)
        low = -field.high if field.start in fields.RULE_COLUMNS else field.low
        whole = name == "standings" or (part == part.round()).all()  # a shared win is a fraction
        if not (whole and low <= part.min() and part.max() <= field.high):
            raise ValueError(f"{problem}: `{name}` cannot hold such numbers; was it rescaled?")
    game = np.zeros(1, GAME)[0]
    if not rebuild(compact(vector[None])[0], game):
        raise ValueError(f"{problem}: its cards, turn and rules do not fit together")
    return vector, game


def _describe_rules(game: Game) -> Iterator[str]:
    yield (
        "A played card, then one flipped from the stock, captures a layout card or stays there. "
        "A to 9 capture in pairs that make ten; 10, J, Q and K capture their own rank."
    )
    if game["take_best"]:
        yield "A card with several captures takes the one worth most."
    settings = zip(HOUSE_RULES, game["rules"].tolist(), strict=False)
    if rules := [rule.name + f"={value}" * rule.is_payment for rule, value in settings if value]:
        yield f"House rules: {', '.join(rules)}"
    values = game["values"]
    worth = [
        f"{value} for {card_labels(np.flatnonzero(values == value).tolist())}"
        for value in sorted(set(values.tolist()) - {0}, reverse=True)
    ]
    yield f"Points: {'; '.join(worth)}; 0 for the rest. Par is {game['total'] / game['players']:g}."


def _describe_match(seen: dict[str, Any]) -> Iterator[str]:
    if not any(seen[name].any() for name in ("standings", "deals_left", "target", "by_points")):
        return
    seat, players = int(seen["seat"]), int(seen["players"])
    unit, left = "points" if seen["by_points"] else "deals won", int(seen["deals_left"])
    terms = f"to {int(seen['target'])} {unit}" if seen["target"] else f"on {unit}"
    stage = f"deals left, with this one: {'at most ' * bool(seen['target'])}{left}"
    by_seat = np.roll(seen["standings"][:players], seat).tolist()
    standings = (f"seat {other} has {round(each, 2):.10g}" for other, each in enumerate(by_seat))
    yield f"Match {terms}; {stage if left else 'it is over'}. Standings: {', '.join(standings)}."


def _describe_past(game: Game) -> Iterator[str]:
    if game["layout_size"]:
        yield f"Opening layout: {card_labels(game['deck'][LAYOUT_START:STOCK_START].tolist())}"
    plays = plays_shown(game)
    yield "Plays so far:" if plays else "No card has been played."
    for play in plays:
        yield f"  Turn {(play - plays[0]) // 2 + 1}. {describe_play(game, play)}."


def _describe_move(game: Game, seat: int) -> Iterator[str]:
    if game["phase"] == FLIP:
        yield f"Seat {game['seat']} is about to flip the top card of the stock."
        return
    pending = int(game["pending"])
    if game["phase"] != PLAY:
        verb = "flipped" if game["phase"] == CHOOSE_FOR_FLIP else "played"
        yield f"Seat {game['seat']} has {verb} {card_label(pending)}, and must choose its capture."
    if game["seat"] != seat:
        yield f"Seat {game['seat']} is to move."
        return
    yield "Your legal actions:"
    for card in cards_in(legal(game)):
        if game["phase"] == PLAY:
            yield f"  {card}: play {card_label(card)}, which {_describe_captures(game, card)}"
        elif card == pending:
            yield f"  {card}: leave {card_label(card)} on the layout"
        else:
            yield f"  {card}: take {card_label(card)}"


def _describe_captures(game: Game, card: int) -> str:
    found = matches(card, game["layout"])
    if not found:
        return "captures nothing"
    joiner = " and " if found == game["triple"] else " or "
    return f"can capture {joiner.join(map(card_label, cards_in(found)))}"

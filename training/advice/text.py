"""Advice and reviews as text."""

from collections.abc import Iterable

from ten_chinese_env.cards import card_label, parse_card
from training.advice.opinion import Move
from training.advice.review import Review


def describe_moves(moves: Iterable[Move]) -> str:
    rows = [("Card", "Captures", "Probability", "Expected points")]
    for move in moves:
        others = [card for card in move.choices if card not in move.captures]
        captures = _labels(move.captures) + (f" (or {_labels(others)})" if others else "")
        numbers = f"{move.probability:.0%}", f"{move.expected_points:+z.1f}"
        rows.append((_labels([move.card]), captures or "-", *numbers))
    width = max(len(row[1]) for row in rows)
    return "\n".join(
        f"{card:<4}  {captures:<{width}}  {probability:>11}  {points:>15}"
        for card, captures, probability, points in rows
    )


def describe_review(review: Review, agent: str) -> str:
    lines = [
        f"Your margin of {review.margin:+z.1f} is {review.luck:+z.1f} from the luck of the flips, "
        f"and {review.margin - review.luck:+z.1f} from the cards dealt and the play.",
        f"As {agent} sees it, your moves gave away {review.cost:.1f} points.",
    ]
    lines += [
        f"  Turn {decision.turn + 1}: {_labels([decision.card])} cost {decision.cost:.1f}; "
        f"better was {_labels([decision.moves[0].card])}"
        for decision in review.costliest()
    ]
    return "\n".join(lines + review.method.notes())


def _labels(names: Iterable[str]) -> str:
    return " ".join(card_label(parse_card(name)) for name in names)

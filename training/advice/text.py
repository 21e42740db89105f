"""Advice and reviews as text."""

from collections.abc import Iterable, Sequence

from ten_chinese_env.cards import card_label, parse_card
from training.advice.opinion import Beliefs, Method, Move
from training.advice.review import Decision, Review

LEGEND = (
    "The percentages say how strongly the agent favours each move, and are no chance of winning.",
    "Expected points are the final margin over par.",
)
_LIKELIEST = 8  # cards named for each opponent


def describe_moves(moves: Iterable[Move]) -> str:
    rows = [("Card", "Captures", "Preference", "Expected points")]
    remarks = [""]
    for move in moves:
        others = [card for card in move.choices if card not in move.captures]
        captures = _labels(move.captures) + (f" (or {_labels(others)})" if others else "")
        numbers = f"{move.probability:.0%}", f"{move.expected_points:+z.1f}"
        rows.append((_labels([move.card]), captures or "-", *numbers))
        remarks.append("  certain" * move.exact)
    width = max(len(row[1]) for row in rows)
    return "\n".join(
        f"{card:<4}  {captures:<{width}}  {probability:>10}  {points:>15}{remark}"
        for (card, captures, probability, points), remark in zip(rows, remarks, strict=True)
    )


def describe_beliefs(beliefs: Beliefs, names: Sequence[str], method: Method) -> list[str]:
    lines = []
    for seat, chances in beliefs.items():
        likeliest = sorted(enumerate(chances), key=lambda pair: -pair[1])[:_LIKELIEST]
        cards = [f"{card_label(card)} {chance:.0%}" for card, chance in likeliest if chance]
        if cards:
            lines.append(f"{names[seat]} most likely holds: {', '.join(cards)}")
    if lines and method.reader:
        doubt = ", which was not trained for this game" if method.reader_unfamiliar else ""
        lines.append(f"These beliefs are those of {method.reader}{doubt}.")
    return lines


def describe_review(review: Review, agent: str) -> str:
    lines = [
        f"Your margin of {review.margin:+z.1f} is {review.luck:+z.1f} from the luck of the flips, "
        f"and {review.margin - review.luck:+z.1f} from the cards dealt and the play.",
        f"As {agent} sees it, your moves gave away {review.cost:.1f} points.",
    ]
    lines += [
        f"  Turn {decision.turn + 1}: {_action(decision, decision.card)} cost {decision.cost:.1f}; "
        f"better was {_action(decision, decision.moves[0].card)}"
        for decision in review.costliest()
    ]
    return "\n".join(lines + review.method.notes())


def _action(decision: Decision, card: str) -> str:
    if decision.pending is None:
        return f"playing {_labels([card])}"
    if decision.pending == card:
        return f"taking nothing with {_labels([card])}"
    return f"taking {_labels([card])} with {_labels([decision.pending])}"


def _labels(names: Iterable[str]) -> str:
    return " ".join(card_label(parse_card(name)) for name in names)

"""A recorded game as text, step by step."""

from collections.abc import Iterator

from ten_chinese_env.cards import cards_in
from ten_chinese_env.display.text import (
    Captions,
    card_labels,
    describe_play,
    printable,
    render_text,
)
from ten_chinese_env.records.record import Record
from ten_chinese_env.rules import Rules


def captions_of(record: Record) -> Captions:
    """The players' names, under the record's own title or else its house rules."""
    title = (record.info or {}).get("title")
    house = "" if record.rules == Rules() else f"Rules: {record.rules}"
    return Captions(printable(title) if isinstance(title, str) else house, record.names)


def transcript(record: Record, viewer: int | None = None, *, tables: bool = False) -> Iterator[str]:
    """The deal, a line for each play (or with `tables` the whole table), and the result."""
    positions, players = record.positions(), record.num_players
    first = 2 * int(positions["first_turn"][0])
    captions = captions_of(record)._replace(title="")
    yield render_text(positions[0], viewer, captions)
    for play, game in enumerate(positions[1:]):
        if tables:
            yield f"\nPlay {play + 1}\n{render_text(game, viewer, captions)}"
        else:
            scores = " ".join(f"{score:>3}" for score in game["scores"][:players].tolist())
            layout = card_labels(cards_in(game["layout"]))
            yield f"{play + 1:>3}. {describe_play(game, first + play):<42} {scores}   {layout}"
    if record.forfeit is not None:
        yield f"Seat {record.forfeit} forfeits."
    left = card_labels(cards_in(record.games["layout"][0]))
    yield f"Scores: {' '.join(map(str, record.scores))}   Left on the layout: {left}"

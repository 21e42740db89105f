"""From one line of text to a game that has been checked against the rules."""

import functools
import itertools
import json
import re
import struct
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in, parse_card, parse_cards
from ten_chinese_env.core import results
from ten_chinese_env.core.bits import NO_CARD
from ten_chinese_env.core.game import legal
from ten_chinese_env.core.play import captured
from ten_chinese_env.core.replay import UNSETTLED, replay_plays
from ten_chinese_env.core.state import FLIP, GAME, MAX_PLAYERS, NUM_PLAYS, OVER, Game, Games
from ten_chinese_env.records.record import (
    MAX_LINE_LENGTH,
    MAX_NESTING,
    RECORD_VERSION,
    SOURCES,
    Record,
)
from ten_chinese_env.rules import STANDARD, Rules, num_turns
from ten_chinese_env.support import checks
from ten_chinese_env.table import Table

_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_LONGEST_PLAY = 64  # bytes, as we write one

_ESCAPE = re.compile(r"\\.")
# For `bytes.translate`: keep only quotes and brackets, and turn the brackets into 1 and -1.
_NESTING_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))


def parse_record(text: str, rules: Rules | None = None, line: int | None = None) -> Record:
    """The game on one line. `rules` are for a line that names none."""
    try:
        return _parse(_load_all_but_plays(text), rules, line)
    except (ValueError, KeyError, RecursionError, msgspec.DecodeError):
        pass  # The line is not written as ours are, or has a fault, which is described below.
    return _parse(_load(text), rules, line)


def _parse(data: dict[str, Any], rules: Rules | None, line: int | None) -> Record:
    if (version := checks.whole_number("version", data.get("version", 1), 1)) > RECORD_VERSION:
        raise ValueError(
            f"this record has format version {version}, from a newer release; "
            f"this release reads up to version {RECORD_VERSION}"
        )
    _require(data, "the game", ("players", "plays", "scores"))
    players = checks.whole_number("players", data["players"], 2, MAX_PLAYERS)
    capture = checks.one_of("capture", data.get("capture", "choose"), ("choose", "best"))
    names, info = _names(data.get("names"), players), data.get("info")
    if not isinstance(info, dict | None):
        raise ValueError(f"info must be an object, not {info!r:.40}")

    def under(rules: Rules) -> Record:
        table, blank = _table_and_game(players, rules, capture)
        game = np.frombuffer(bytearray(blank), GAME)
        game["deck"] = table.parse_deal(data)
        plays = _parse_plays(data["plays"], players, 2 * num_turns(rules))
        return Record(table, _play_out(game, *plays, data), names, info, line)

    if data.get("rules") is not None:
        return under(_stated_rules(data["rules"]))
    if rules is not None or "version" in data or capture == "best":
        return under(Rules.load(rules))
    # Other engines name no rules, and some of them let a player decline a capture.
    try:
        return under(Rules.preset("standard"))
    except ValueError as error:
        try:
            return under(Rules.preset("optional_capture"))
        except ValueError as second:
            if str(second).partition(":")[0] == str(error).partition(":")[0]:
                raise error from None
            raise ValueError(
                f"{error}. The line names no rules, and optional_capture fails too: {second}"
            ) from None


@functools.lru_cache(maxsize=16)
def _table_and_game(players: int, rules: Rules, capture: str) -> tuple[Table, bytes]:
    """A file's lines mostly share these. Bytes are ten times as quick to copy as a core game."""
    table = Table(players, rules, capture=capture)
    return table, table.new_games(1).tobytes()


def check_size(text: str) -> None:
    """Refuse a line that is too long or too deep, before any of it is parsed."""
    if len(text) > MAX_LINE_LENGTH:
        raise ValueError(f"the line is longer than the limit of {MAX_LINE_LENGTH} characters")
    plain = (_ESCAPE.sub("", text) if "\\" in text else text).encode(errors="replace")
    structure = plain.translate(_NESTING_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    if max(itertools.accumulate(memoryview(outside_strings).cast("b"), initial=0)) > MAX_NESTING:
        raise ValueError(f"the line nests deeper than the limit of {MAX_NESTING} levels")


def _load(text: str) -> dict[str, Any]:
    check_size(text)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("this is not UTF-8 text; a record file is JSON Lines in UTF-8") from None
    try:
        data = _decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(_describe_bad_json(text, error)) from None
    if not isinstance(data, dict):
        raise ValueError(f"each line must be one game as a JSON object, not {data!r:.40}")
    return data


def _load_all_but_plays(text: str) -> dict[str, Any]:
    """`_load`, but the plays are a tuple of their texts, without braces.

    Plays are most of a line, and a file repeats the same few thousand, so each is parsed only once.
    """
    values = _split_object(line := text.encode())
    plays = bytes(values["plays"])
    is_compact = msgspec.json.encode(values) == line  # which it is not if a key is given twice
    if not (is_compact and len(line) <= MAX_LINE_LENGTH and plays[:2] + plays[-2:] == b"[{}]"):
        raise ValueError("the line is not written as ours are")
    del values["plays"]
    data = _load(msgspec.json.encode(values).decode())
    data["plays"] = tuple(plays[2:-2].split(b"},{"))
    return data


def _describe_bad_json(text: str, error: json.JSONDecodeError) -> str:
    text = text.strip()
    if text in ("{", "[") or not text.startswith("{"):
        return f"each line must be one whole game as a JSON object, not {text!r:.40}"
    started = text.count('"seat"', 0, error.pos)
    inside = started and not re.search(r"}\s*]", text[: error.pos])
    where = f"play {started}: " if inside else ""
    if text.count("{") > text.count("}") and not re.search(r"[]}]", error.doc[error.pos :]):
        return f"{where}the line is cut off after {len(text)} characters"
    return f"{where}this is not valid JSON ({error.msg}: column {error.colno})"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs):
        last = {key: place for place, (key, _) in enumerate(pairs)}
        key = next(key for place, (key, _) in enumerate(pairs) if last[key] != place)
        raise ValueError(f"the key {key!r:.40} is given twice")
    return data


def _finite(text: str) -> float | int:
    """Tools that hold every number as a float write 12 as 12.0."""
    number = float(text)
    if not np.isfinite(number):
        raise ValueError(f"{text:.40} is not a number that JSON can hold")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


_decode = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_float=_finite, parse_constant=_finite
).decode


def _require(data: Any, what: str, keys: tuple[str, ...]) -> None:
    if not isinstance(data, dict):
        raise ValueError(f"{what} must be an object, not {data!r:.40}")
    for key in keys:
        if key not in data:
            raise ValueError(f"{what} has no {key!r}")


def _names(names: Any, players: int) -> list[str] | None:
    if names is None or (isinstance(names, list) and list(map(type, names)) == [str] * players):
        return names
    raise ValueError(f"names must be a list of {players} strings, not {names!r:.40}")


def _stated_rules(rules: Any) -> Rules:
    """Unlike `Rules.load`, this never takes a string for a path."""
    if isinstance(rules, str):
        return Rules.preset(rules)
    _require(rules, "rules", ())
    return _rules_from_json(json.dumps(rules)) if rules else STANDARD


@functools.lru_cache(maxsize=16)
def _rules_from_json(text: str) -> Rules:
    return Rules.load(json.loads(text))


def _parse_plays(
    plays: Any, players: int, most: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each play's card, and the set that it took."""
    if not isinstance(plays, list | tuple):
        raise ValueError(f"plays must be a list, not {plays!r:.40}")
    if len(plays) > most:
        raise ValueError(f"play {most + 1}: a deal has only {most} plays")
    turns = itertools.cycle(itertools.product(range(players), SOURCES))
    if isinstance(plays, tuple):
        parsed = list(map(_parse_play_text, plays, turns))
    else:
        parsed = []
        for number, (play, turn) in enumerate(zip(plays, turns, strict=False), 1):
            try:
                parsed.append(_parse_play(play, *turn, is_last=number == len(plays)))
            except ValueError as error:
                raise ValueError(f"play {number}: {error}") from None
    pairs = np.frombuffer(b"".join(parsed), np.int64)
    return pairs[::2].copy(), pairs[1::2].copy()


def _parse_play(play: Any, seat: int, source: str, *, is_last: bool) -> bytes:
    """The card and the set that it took, as two int64."""
    _require(play, "the play", ("seat", "card", "from", "took"))
    if type(play["seat"]) is not int or play["seat"] != seat:
        raise ValueError(f"it is the turn of seat {seat}, not of {play['seat']!r:.40}")
    if play["from"] != source:
        raise ValueError(f"the card must be from {source!r}, not {play['from']!r:.40}")
    card, unsettled = parse_card(play["card"]), play["took"] is None and is_last
    return struct.pack("qq", card, UNSETTLED if unsettled else _card_set(play["took"]))


@functools.lru_cache(maxsize=4096)
def _parse_play_text(text: bytes, turn: tuple[int, str]) -> bytes:
    if len(text) > _LONGEST_PLAY or len(play := _decode(f"{{{text.decode()}}}")) > 4:
        raise ValueError("the play is not written as ours are")
    return _parse_play(play, *turn, is_last=False)


def _play_out(
    games: Games, cards: NDArray[np.int64], taken: NDArray[np.int64], data: dict[str, Any]
) -> Games:
    """The final position, if the plays are legal and lead to the result in `data`."""
    end, players = games[0], data["players"]
    first, good = 2 * int(end["first_turn"]), replay_plays(end, cards, taken)
    if good < len(cards):
        reason = _describe_illegal(end, first + good, cards[good], taken[good])
        raise ValueError(f"play {good + 1}: {reason}")
    if data.get("forfeit") is not None:
        seat = checks.whole_number("forfeit", data["forfeit"], 0, players - 1)
        if end["phase"] in (FLIP, OVER) or seat != end["seat"]:
            raise ValueError(f"seat {seat} cannot forfeit: it has no move after play {good}")
        results.forfeit(end, np.zeros(players))
    elif end["phase"] != OVER:
        missing = good + int(end["pending"] == NO_CARD)
        raise ValueError(
            f"play {missing}: the game is cut off; a deal has {NUM_PLAYS - first} plays"
        )
    scores = end["scores"][:players].tolist()
    if data["scores"] != scores or bool in map(type, data["scores"]):
        raise ValueError(f"the plays score {scores}, but the line says {data['scores']!r:.60}")
    if data.get("left") is not None and (left := _card_set(data["left"])) != end["layout"]:
        raise ValueError(f"the plays leave {_list(end['layout'])}, but the line says {_list(left)}")
    return games


def _describe_illegal(game: Game, play: int, card: int, taken: int) -> str:
    """Why a play is refused, given what the rules made of it."""
    name, shown = CARD_NAMES[card], game["shown"][play]
    if shown == NO_CARD:
        return f"seat {game['seat']} does not hold {name}"
    if shown != card:
        return f"the top of the stock is {CARD_NAMES[shown]}, not {name}"
    if taken == UNSETTLED:
        return f"{name} has no choice of captures, so 'took' cannot be null"
    if game["pending"] != NO_CARD:
        choices = " or ".join(card_names(cards_in(legal(game) & ~(1 << int(card)))))
        return f"{name} can take {choices}, but the line says {_list(taken)}"
    return f"{name} takes {_list(captured(game, play))}, but the line says {_list(taken)}"


def _card_set(names: Any) -> int:
    return 0 if names == [] else sum(1 << card for card in parse_cards(names))


def _list(cards: int) -> str:
    return " ".join(card_names(cards_in(cards))) or "nothing"

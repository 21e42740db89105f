"""Games with a known course, for the tests of matches, records and pictures."""

import tempfile
from pathlib import Path

import numpy as np

import ten_chinese_env
from ten_chinese_env import CARD_NAMES, parse_card, read_records


def play_randomly(env, seed=0, steps=2**62):
    """Step an env that has been reset. Returns (agent, observation, action)s, and the returns."""
    generator, seen, returns = np.random.default_rng(seed), [], dict.fromkeys(env.agents, 0.0)
    for agent in env.agent_iter(steps):
        observation, reward, over, _, _ = env.last()
        returns[agent] += reward
        action = None if over else int(generator.choice(np.flatnonzero(observation["action_mask"])))
        if not over:
            seen.append((agent, observation, action))
        env.step(action)
    return seen, returns


def random_record(folder, num_players=2, rules=None, seed=0):
    path = folder / "random.jsonl"
    env = ten_chinese_env.env(num_players, rules, record=path)
    env.reset(seed=seed)
    play_randomly(env, seed)
    return list(read_records(path))[-1]


def deal_in_order(num_players, layout, played, flipped):
    """The deal in which these cards can be played, and these flipped, turn by turn."""
    played = played.split()
    hands = [played[seat::num_players] for seat in range(num_players)]
    deal = {"hands": hands, "layout": layout.split(), "stock": flipped.split()}
    return deal, played


def play_in_order(env, played):
    """Play these hand cards. At a choice, leave the card if that is allowed, or take the lowest."""
    for name in played:
        env.step(parse_card(name))
        while not any(env.terminations.values()):
            seen = env.observe(env.agent_selection)
            pending = ten_chinese_env.views(seen)["pending"]
            if not pending.any():
                break
            may_leave = seen["action_mask"][pending.argmax()]
            env.step(int(pending.argmax() if may_leave else seen["action_mask"].argmax()))


def scripted_record(folder, num_players, rules, script):
    path = folder / "scripted.jsonl"
    deal, played = deal_in_order(num_players, *script)
    env = ten_chinese_env.env(num_players, rules, record=path)
    env.reset(options={"deal": deal})
    play_in_order(env, played)
    return list(read_records(path))[-1]


def ranks(text):
    return " ".join(name for rank in text for name in CARD_NAMES if name[0] == rank)


def one_seat_takes_all(num_players, seat):
    """Layout, hand cards and flips such that `seat` makes as many captures as a seat can.

    The dealer takes four kings. Every other turn lays two cards, which `seat` takes in pairs.
    """
    pairs = [(a + suit, b + suit) for a, b in ("A9", "28", "37", "46") for suit in "CDHS"]
    pairs += [(rank + a, rank + b) for a, b in ("CD", "HS") for rank in "5TJQ"]
    played, flipped = [], []
    for _ in range(24 // num_players):
        (first, its_match), (second, other_match) = pairs.pop(0), pairs.pop(0)
        turns = [pairs.pop(0) for _ in range(num_players - 2)]  # these capture their own card
        turns[seat - 1 : seat - 1] = [(first, second), (its_match, other_match)]
        played += [turn[0] for turn in turns]
        flipped += [turn[1] for turn in turns]
    return ranks("K"), " ".join(played), " ".join(flipped)


# Without optional_capture, a rank and its partner lie together only as dealt. So the layout holds
# at most four each of four ranks, one each of the five that pair, and two more that were dealt.
FULLEST_STANDARD = (
    "5C 5D TC TD",
    f"{ranks('A2')} JC QC {ranks('98')} 5H 5S TH TS JD QD",
    f"{ranks('34')} KC KD {ranks('76')} JH JS QH QS KH KS",
)
# With it, all 24 hand cards can stay. Of the 23 flips before the last of them, 21 at most stay,
# and each of the other two takes a card: 4 + 24 + 21 - 2 = 47.
FULLEST_OPTIONAL = (
    "5C 5D TC TD",
    f"5H 5S TH TS {ranks('9876')} JS KD KH QS",
    f"{ranks('A234')} KC JC JD JH QC QD QH KS",
)
SWEEP = (
    "KC KD KH 9H",
    f"KS AH {ranks('23')} 4C 4D 5C 5D TC TD JC JD QC QD AC AD 4H 4S",
    f"{ranks('876')} 5H 5S TH TS JH JS QH QS 9C 9D 9S AS",
)


def records_in(content, **options):
    """What `read_records` gives for a file with this text or these bytes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "games.jsonl")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        yield from ten_chinese_env.read_records(path, **options)

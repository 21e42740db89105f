"""Seeded tables and deals, played by an env and by the second implementation side by side."""

import random

import numpy as np

import ten_chinese_env
from tests import reference
from tests.reference import DECK, INDEX, RANKS, SUITS

REWARDS = [("margin", False), ("margin", True), ("win", False), ("par", False)]


class Scenario:
    """Options drawn from all that there are, unless they are given."""

    def __init__(self, seed, **fixed):
        self.random = draw = random.Random(seed)
        self.players = fixed.pop("num_players", draw.choice([2, 3, 4]))
        capture, optional = draw.choice([("choose", False), ("choose", True), ("best", False)])
        reward, dense = draw.choice(REWARDS)
        self.options = {"capture": capture, "reward": reward, "dense": dense, "on_illegal": "raise"}
        self.house = {
            "optional_capture": optional,
            "peek_bottom": draw.random() < 0.5,
            "red_fives_bonus": draw.choice([0, 0, 10, 20, 100]),
            "any_four_to_dealer": draw.random() < 0.5,
            "red_fives_capture": 0,
            "redeal": False,
        }
        self.changed_values = draw.choice(
            [
                {},
                {},
                reference.thai_values(),
                {card: draw.randint(-30, 100) for card in DECK},
                {card: draw.choice([-100, 100, 100, 100]) for card in DECK},
                dict.fromkeys(DECK, 1),  # equal scores, and scores at par, are common
            ]
        )
        self.deck = {name: fixed.pop(name) for name in ("ranks", "layout_size") if name in fixed}
        if self.deck:  # whose total must be above zero
            self.changed_values = draw.choice([{}, {card: draw.randint(1, 3) for card in DECK}])
        for name, value in fixed.items():
            (self.house if name in self.house else self.options)[name] = value
        self.rules = ten_chinese_env.Rules(
            card_values=self.changed_values, **self.house, **self.deck
        )

    def deal(self):
        while True:
            deal = self._small_deal() if self.deck else self._full_deal()
            if not (self.house["redeal"] and reference.needs_redeal(deal["layout"])):
                return deal

    def _small_deal(self):
        cards = [card for card in DECK if card[0] in self.rules.ranks]
        self.random.shuffle(cards)
        return reference.deal_from(cards, self.players, self.rules.layout_size)

    def _full_deal(self):
        """Three in five deals open with three or four of a rank."""
        rank = self.random.choice(self.random.choice([RANKS, "5TJQK"]))
        alike = self.random.sample(SUITS, self.random.choice([0, 0, 3, 3, 4]))
        return deal_with(self.random, self.players, layout=[rank + suit for suit in alike])

    def env(self, deal=None, **options):
        env = ten_chinese_env.env(self.players, self.rules, **self.options | options)
        env.reset(seed=0, options=deal and {"deal": deal})
        return env

    def batch(self, size, seed=0):
        return ten_chinese_env.BatchEnv(size, self.players, seed, rules=self.rules, **self.options)

    def reference(self, deal):
        values = reference.standard_values(self.players) | self.changed_values
        return reference.Game(deal, values=values, capture=self.options["capture"], **self.house)

    def pay(self, game):
        return game.pay(self.options["reward"], self.options["dense"])

    def positions(self, deal=None):
        """The env and the reference at the deal and after each random action."""
        deal = deal or self.deal()
        env, game = self.env(deal), self.reference(deal)
        yield env, game
        while not game.over:
            card = self.random.choice(game.legal())
            env.step(INDEX[card])
            game.act(card)
            yield env, game


def deal_with(draw, players=2, *, hands=(), layout=(), stock=(), avoid=""):
    """A random deal whose parts start with these cards. No rank in `avoid` joins the layout."""
    hands = [list(hand) for hand in hands] + [[] for _ in range(players - len(hands))]
    layout, stock = list(layout), list(stock)
    placed = {card for part in (*hands, layout, stock) for card in part}
    rest = draw.sample([card for card in DECK if card not in placed], len(DECK) - len(placed))
    rest.sort(key=lambda card: card[0] not in avoid)
    for part, size in ((layout, 4), (stock, 24), *((hand, 24 // players) for hand in hands)):
        part += [rest.pop() for _ in range(size - len(part))]
        draw.shuffle(rest)
    draw.shuffle(layout)
    return {"hands": hands, "layout": layout, "stock": stock}


def named(flags):
    return {DECK[card] for card in np.flatnonzero(flags)}


def random_actions(masks, generator):
    return (masks * (1 + generator.random(masks.shape))).argmax(axis=-1)


def expected_views(game, seat):
    """Every part of a seat's observation, worked out from the second implementation."""
    n = game.players
    seats = [(seat + place) % n for place in range(n)]
    holder = {card: 1 + place for place, other in enumerate(seats) for card in game.piles[other]}
    scores = game.scores()
    waiting, source = game.waiting or (None, None)
    notes = {kind: [[0] * 13 for _ in range(4)] for kind in ("played", "discarded", "passed")}
    notes["forgone"] = [[0] * 13 for _ in range(4)]
    for play in game.plays:
        if play.source == "hand":
            _note(game, play, {kind: rows[seats.index(play.seat)] for kind, rows in notes.items()})
    return {
        "hand": _flags(game.hands[seat]),
        "layout": _flags(game.layout),
        "unseen": _flags(game.hidden_from(seat)),
        "pending": _flags([waiting]),
        "peeked": _flags(game.peeked(seat)),
        "piles": [holder.get(card, 0) for card in DECK],
        "values": [game.values[card] for card in DECK],
        **notes,
        "scores": [scores[other] for other in seats] + [0] * (4 - n),
        "triple": 1 + RANKS.index(game.triple) if game.triple else 0,
        "turn": 24 - game.turns + game.turn,
        "phase": 4 if game.over else {None: 0, "hand": 1, "stock": 3}[source],
        "seat": seat,
        "to_move": seats.index(game.seat),
        "players": n,
        "capture_best": game.capture == "best",
        "optional_capture": game.optional_capture,
        "peek_bottom": game.peek_bottom,
        "any_four_to_dealer": game.any_four_to_dealer,
        "red_fives_bonus": game.red_fives_bonus - game.red_fives_capture,
        "standings": [0] * 4,
        "deals_left": 0,
        "target": 0,
        "by_points": 0,
    }


def expected_state(game):
    hands = [game.hands[(game.seat + place) % game.players] for place in range(1, game.players)]
    depth = {card: 1 + place for place, card in enumerate(game.stock)}
    return expected_views(game, game.seat) | {
        "other_hands": [_flags(hand) for hand in hands + [[]] * (4 - game.players)],
        "stock": [depth.get(card, 0) for card in DECK],
    }


def expected_history(game):
    plays = [(play.seat, play.card, play.source, play.took) for play in game.plays]
    if game.waiting:
        plays.append((game.seat, *game.waiting, []))
    rows = [
        [seat, INDEX[card], source == "stock", *sorted(map(INDEX.get, took)), -1, -1, -1][:6]
        for seat, card, source, took in plays
    ]
    rows = [[-1] * 6] * (48 - 2 * game.turns) + rows
    return rows + [[-1] * 6] * (48 - len(rows))


def listed_views(vector):
    return {name: part.tolist() for name, part in ten_chinese_env.views(vector).items()}


def _note(game, play, notes):
    notes["played"][RANKS.index(play.card[0])] += 1
    notes["discarded"][RANKS.index(play.card[0])] += not play.took
    gain = max(0, sum(game.values[card] for card in play.took))
    for rank in {card[0] for card in play.before} - {card[0] for card in play.took}:
        richest = max(game.values[card] for card in play.before if card[0] == rank)
        column = RANKS.index(rank)
        notes["passed"][column] += 1
        notes["forgone"][column] = max(notes["forgone"][column], richest - gain)


def _flags(cards):
    cards = set(cards)
    return [card in cards for card in DECK]

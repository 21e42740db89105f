"""A second implementation of Chinese Ten, in plain Python, for the tests to compare against.

It was written from the rule text, without sight of the compiled core, and imports nothing from
the package. Cards are names such as "TH", and sets of cards are lists.
"""

from dataclasses import dataclass, field

RANKS = "A23456789TJQK"
SUITS = "CDHS"
DECK = [rank + suit for rank in RANKS for suit in SUITS]
INDEX = {card: index for index, card in enumerate(DECK)}
PARTNER = dict(zip(RANKS, "98765432ATJQK", strict=True))


def standard_values(players):
    values = dict.fromkeys(DECK, 0)
    for suit in "DH":
        for rank in "2345678":
            values[rank + suit] = int(rank)
        for rank in "9TJQK":
            values[rank + suit] = 10
        values["A" + suit] = 20
    if players >= 3:
        values["AS"] = 30
    if players == 4:
        values["AC"] = 40
    return values


def thai_values():
    values = dict.fromkeys(DECK, 0)
    for suit in "CS":
        for rank in "23456789":
            values[rank + suit] = int(rank)
        for rank in "TJQK":
            values[rank + suit] = 10
    values["AS"] = 50
    return values


def deal_from(deck, players, layout_size=4):
    """Hands, layout and stock (top first) from all the cards of a deck, in any order."""
    turns = (len(deck) - layout_size) // 2
    size = turns // players
    hands = [list(deck[seat * size : (seat + 1) * size]) for seat in range(players)]
    return {"hands": hands, "layout": list(deck[turns:-turns]), "stock": list(deck[-turns:])}


def needs_redeal(layout):
    ranks = [card[0] for card in layout]
    return any(ranks.count(rank) >= (3 if rank in "5TJQK" else 4) for rank in ranks)


@dataclass
class Play:
    seat: int
    card: str
    source: str  # "hand" or "stock"
    took: list
    before: list = field(default_factory=list)  # the layout that the card met


class Game:
    def __init__(
        self,
        deal,
        *,
        values=None,
        capture="choose",
        optional_capture=False,
        peek_bottom=False,
        red_fives_bonus=0,
        any_four_to_dealer=False,
        red_fives_capture=0,
        redeal=False,
    ):
        if redeal and needs_redeal(deal["layout"]):
            raise ValueError("this shuffle is dealt again")
        if optional_capture and capture == "best":
            raise ValueError("a capture cannot be both optional and made unasked")
        self.hands = [list(hand) for hand in deal["hands"]]
        self.layout = list(deal["layout"])
        self.stock = list(deal["stock"])
        self.players = len(self.hands)
        self.dealer = self.players - 1
        self.turns = len(self.stock)
        dealt = {card for part in (*self.hands, self.layout, self.stock) for card in part}
        values = values or standard_values(self.players)
        self.values = {card: value if card in dealt else 0 for card, value in values.items()}
        self.par = sum(self.values.values()) / self.players
        self.capture = capture
        self.optional_capture = optional_capture
        self.peek_bottom = peek_bottom
        self.red_fives_bonus = red_fives_bonus
        self.any_four_to_dealer = any_four_to_dealer
        self.red_fives_capture = red_fives_capture
        self.piles = [[] for _ in self.hands]
        self.plays = []
        self.turn = 0
        self.waiting = None  # (card, source) while its player chooses what it captures
        self.triple = None  # the rank of a dealt triple that has not been swept yet
        self.offender = None
        self.acted = set()
        self.paid = [0.0] * self.players

        ranks = [card[0] for card in self.layout]
        for rank in set(ranks):
            pairs_with_itself = PARTNER[rank] == rank
            if ranks.count(rank) == 3 and pairs_with_itself:
                self.triple = rank
            if ranks.count(rank) == 4 and (pairs_with_itself or any_four_to_dealer):
                self.piles[self.dealer], self.layout = self.layout, []

    @property
    def seat(self):
        return self.turn % self.players

    @property
    def over(self):
        return self.turn == self.turns or self.offender is not None

    def matches(self, card):
        wanted = PARTNER[card[0]]
        return [other for other in self.layout if other[0] == wanted]

    def outcomes(self, card, source):
        """Every list of layout cards that the card may take; an empty one leaves it there."""
        matches = self.matches(card)
        if not matches or card[0] == self.triple:
            return [matches]
        if self.capture == "best":
            return [[min(matches, key=lambda match: (-self.values[match], INDEX[match]))]]
        outcomes = [[match] for match in matches]
        if self.optional_capture and source == "hand":
            outcomes.append([])
        return outcomes

    def legal(self):
        if self.over:
            return []
        if self.waiting is None:
            return list(self.hands[self.seat])
        card, source = self.waiting
        return [took[0] if took else card for took in self.outcomes(card, source)]

    def act(self, card):
        if card not in self.legal():
            raise ValueError(f"{card} is not legal")
        self.acted.add(self.seat)
        if self.waiting is None:
            self.hands[self.seat].remove(card)
            self._present(card, "hand")
        else:
            (waiting, source), self.waiting = self.waiting, None
            self._settle(waiting, source, [] if card == waiting else [card])

    def forfeit(self):
        self.offender = self.seat

    def _present(self, card, source):
        outcomes = self.outcomes(card, source)
        if len(outcomes) == 1:
            self._settle(card, source, outcomes[0])
        else:
            self.waiting = (card, source)

    def _settle(self, card, source, took):
        self.plays.append(Play(self.seat, card, source, took, list(self.layout)))
        if took:
            for taken in took:
                self.layout.remove(taken)
            self.piles[self.seat] += [card, *took]
        else:
            self.layout.append(card)
        if len(took) == 3:
            self.triple = None
        if source == "hand":
            self._present(self.stock.pop(0), "stock")
        else:
            self.turn += 1

    def peeked(self, seat):
        """The stock card that this seat has seen, if any."""
        return self.stock[-1:] if self.peek_bottom and seat == self.dealer else []

    def hidden_from(self, seat):
        others = [card for other, hand in enumerate(self.hands) if other != seat for card in hand]
        return others + [card for card in self.stock if card not in self.peeked(seat)]

    def scores(self):
        scores = [sum(self.values[card] for card in pile) for pile in self.piles]
        for play in self.plays:
            if {play.card, *play.took} >= {"5D", "5H"} and play.card in ("5D", "5H"):
                scores = [score - self.red_fives_capture for score in scores]
                scores[play.seat] += self.red_fives_capture * self.players
        if self.turn == self.turns:
            for seat, pile in enumerate(self.piles):
                if "5D" in pile and "5H" in pile:
                    scores = [score - self.red_fives_bonus for score in scores]
                    scores[seat] += self.red_fives_bonus * self.players
        return scores

    def margins(self):
        scores = self.scores()
        return [score - sum(scores) / self.players for score in scores]

    def payoffs(self, reward):
        """Each seat's reward for the whole of a finished deal."""
        n, scores = self.players, self.scores()
        if self.offender is not None:
            return [-1 if seat == self.offender else 1 / (n - 1) for seat in range(n)]
        if reward == "margin":
            return [margin / self.par for margin in self.margins()]
        if reward == "win":
            k = scores.count(max(scores))
            return [(n / k - 1 if score == max(scores) else -1) / (n - 1) for score in scores]
        if n > 2:
            return [1 if score >= self.par else -1 for score in scores]
        if scores[0] == scores[1]:
            return [0, 0]
        return [1 if score > self.par else -1 for score in scores]

    def pay(self, reward="margin", dense=False):
        """The rewards that are due since the last call."""
        if self.over:
            earned = self.payoffs(reward)
        elif dense:
            earned = [
                margin / self.par if seat in self.acted else 0.0
                for seat, margin in enumerate(self.margins())
            ]
        else:
            earned = self.paid
        due = [now - before for now, before in zip(earned, self.paid, strict=True)]
        self.paid = earned
        return due

    def greedy(self):
        """The actions among which the greedy player draws uniformly."""
        if self.waiting is not None:
            worth = {match: self.values[match] for match in self.matches(self.waiting[0])}
        else:
            hand = self.hands[self.seat]
            worth = {
                card: self.values[card]
                + max(
                    sum(self.values[taken] for taken in took)
                    for took in self.outcomes(card, "hand")
                    if took
                )
                for card in hand
                if self.matches(card)
            }
            worth = worth or {card: -self.values[card] for card in hand}
        return [card for card in worth if worth[card] == max(worth.values())]

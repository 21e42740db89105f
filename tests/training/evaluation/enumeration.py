"""Best responses by playing every line of every deal on the second implementation."""

import collections
import copy
import itertools

from tests import reference


def best_responses(ranks, layout_size, policy, **options):
    """What a best response to `policy(game) -> {card: chance}` expects in each seat."""
    # By seat: the weighted margins after each of its series of (what it knew, what it played).
    totals = [collections.defaultdict(float), collections.defaultdict(float)]
    deals = list(_deals(ranks, layout_size, options.get("redeal")))

    def walk(game, dealt, sequences, chances):
        if game.over:
            for seat, margin in enumerate(game.margins()):
                totals[seat][sequences[seat]] += chances[1 - seat] * margin / len(deals)
            return
        seat, legal = game.seat, game.legal()
        plays = tuple((play.card, *play.took) for play in game.plays)
        known = (*dealt["hands"][seat], *dealt["layout"], plays, game.waiting)
        odds = policy(game) if len(legal) > 1 else {legal[0]: 1}
        for card in legal:
            after, longer, weights = _copy(game), list(sequences), list(chances)
            after.act(card)
            longer[seat] += ((known, card),)
            weights[seat] *= odds.get(card, 0)
            walk(after, dealt, longer, weights)

    for deal in deals:
        walk(reference.Game(deal, **options), deal, [(), ()], [1, 1])
    return [_best(found) for found in totals]


def _deals(ranks, layout_size, redeal):
    cards = [card for card in reference.DECK if card[0] in ranks]
    size = (len(cards) - layout_size) // 4
    for layout in itertools.combinations(cards, layout_size):
        if redeal and reference.needs_redeal(layout):
            continue
        for first in itertools.combinations(rest := _without(cards, layout), size):
            for second in itertools.combinations(left := _without(rest, first), size):
                for stock in itertools.permutations(_without(left, second)):
                    yield {"hands": [first, second], "layout": layout, "stock": stock}


def _without(cards, taken):
    return [card for card in cards if card not in taken]


def _copy(game):
    twin = copy.copy(game)
    twin.hands, twin.piles = [hand[:] for hand in game.hands], [pile[:] for pile in game.piles]
    twin.layout, twin.stock, twin.plays = game.layout[:], game.stock[:], game.plays[:]
    return twin


def _best(totals):
    """From the longest series back, each information set takes its best action."""
    for length in range(max(map(len, totals)), 0, -1):
        sets = collections.defaultdict(list)
        for sequence, total in totals.items():
            if len(sequence) == length:
                sets[sequence[:-1], sequence[-1][0]].append(total)
        for (before, _), options in sets.items():
            totals[before] += max(options)
    return totals[()]

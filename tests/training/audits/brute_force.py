"""The endgame audit by plain enumeration, on the second implementation of the rules.

It shares nothing with the real one: it lists every order of the unseen cards, replays each whole
deal for its likelihood, and recurses over lists of weighted games, with no merging or pruning.
"""

import copy
import functools
import itertools
from collections import defaultdict

from tests.reference import Game


def gain(deal, actions, policy, **rules):
    """What the seat to move after `actions` gains by responding. policy(game) is {card: chance}."""
    real = Game(deal, **rules)
    for action in actions:
        real.act(action)
    me, other = real.seat, 1 - real.seat
    held, peeked = real.hands[other], real.peeked(me)
    played = [card for card in deal["hands"][other] if card not in held]
    flipped = deal["stock"][: 24 - len(real.stock)]
    unseen = real.hidden_from(me)

    @functools.cache
    def replay(hand, bottom):
        stock = [*(card for card in unseen if card not in (*hand, bottom)), bottom]
        hands = {me: deal["hands"][me], other: [*played, *hand]}
        game = Game(deal | {"hands": [hands[0], hands[1]], "stock": flipped + stock}, **rules)
        weight = 1.0
        for action in actions:
            weight *= policy(game).get(action, 0) if game.seat == other else 1
            game.act(action)
        return game, weight

    worlds = []
    for hand in itertools.combinations(unseen, len(held)):
        for order in itertools.permutations(card for card in unseen if card not in hand):
            stock = [*order, *peeked]
            game, weight = replay(hand, stock[-1])
            if weight:
                worlds.append((copy_of(game), weight))
                worlds[-1][0].stock = stock
    best, own = (_value(worlds, me, policy, responds) for responds in (True, False))
    return (best - own) / sum(weight for _, weight in worlds)


def _value(worlds, me, policy, responds):
    """The weighted margin of games that `me` cannot tell apart."""
    first = worlds[0][0]
    if first.over:
        return sum(weight * game.margins()[me] for game, weight in worlds)

    def after(moves):
        seen = defaultdict(list)
        for game, weight, action in moves:
            game = copy_of(game)
            game.act(action)
            seen[action, game.waiting, game.plays[-1].card].append((game, weight))
        return sum(_value(alike, me, policy, responds) for alike in seen.values())

    if responds and first.seat == me:
        return max(after([(*world, action) for world in worlds]) for action in first.legal())
    return after(
        (game, weight * chance, action)
        for game, weight in worlds
        for action, chance in policy(game).items()
        if chance
    )


def copy_of(game):
    twin = copy.copy(game)
    twin.hands, twin.piles = ([list(cards) for cards in sets] for sets in (game.hands, game.piles))
    twin.layout, twin.stock, twin.plays = list(game.layout), list(game.stock), list(game.plays)
    return twin

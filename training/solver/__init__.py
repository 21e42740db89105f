"""Exact values, best responses and equilibria of two-player games.

Start with `subgame.Subgame`: a public position, and a range of hands for each seat. It is built
from three steps, each in a module of its own.

1. `graph` applies the rules once for each state of the game with both hands open, and finds the
   states whose result is settled.
2. `tree` walks the public tree over that graph, and writes the game down in sequence form.
3. `sequence_form` computes values, best responses and equilibria from that.

`ranges` lists and weighs hands. `decks` splits a small deck's game into one subgame for each
opening layout, and `agents` plays the strategies that are found for those.
"""

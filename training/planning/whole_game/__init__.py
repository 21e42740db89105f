"""A small deck's whole two-player game as a tree, for exact best responses and equilibria.

`deck` lists the kinds of card, the hands and the opening layouts. Each opening is its own game.
`settled` finds where no choice can change the result any more, `tree` walks the rest and gives it
in sequence form, and `information_sets` turns its sets into games to show an agent, and back.
"""

"""Exact values, best responses and equilibria of two-player games.

Start with `subgame.Subgame`. docs/architecture.md says what each module does. They use these words:

- A *range* is a weighted list of the hands that a seat may hold.
- A *kind* is a set of cards that the solver does not tell apart, such as the two black nines.
- An *event* is what both seats see of one step: the kind that is played, flipped or captured.
- A *state* is a position with both hands open, and no past. It is *settled* if no choice to come
  can change what seat 0 expects. A *vertex* is a state's entry in the graph of all of them.
- A *view* is the part of a state that the seat to move can see.
- A *node* is a series of events after a root. With the mover's view, it is an *information set*.
- A *sequence* is an action in an information set, with the seat's own choices that lead up to it.
"""

"""The defaults of evaluations, tournaments and audits, for the functions and their commands alike.

This module imports nothing, so that `--help` stays quick.
"""

NUM_PLAYERS = 2
SEED = 0
CAPTURE = "choose"

OPPONENT = "greedy"
DEALS = 10_000  # of an evaluation

COMPARE_DEALS = 100_000  # the limit of the sequential test
ERROR_RATE = 0.05  # its alpha and its beta

PAIRING_DEALS = 2_000
SNAPSHOTS = 3  # of each run in a tournament

LOCAL_DEALS = 1_000  # that the local audit plays
RESPONSE_DEALS = 50_000  # that a learned response trains for
ENDGAMES = 2_000
ENDGAME_TURNS = 3
LIKE_CARDS = None  # The agent is measured as it plays.

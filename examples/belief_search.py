"""A search that deals the hidden cards by `reader`'s beliefs, in one file.

    python examples/belief_search.py --against pretrained --deals 500

At each of its last decisions, the agent draws worlds in which the others hold the cards that
`reader` thinks they hold. It tries each action in every world, lets `pretrained` finish the deal in
all seats, and leaves `reader`'s move only for one that is better by a standard error. The players
in a rollout see only their own cards, so the search never counts on knowing what it could not know.
"""

import argparse
import time

import numpy as np

import training
from ten_chinese_env import States, like_cards, views


def draw_hands(beliefs: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw hands [B, 3, 52] of the given sizes [B, 3], each card about as often as believed.

    This is Pareto sampling: add logistic noise to each card's log odds, and take the highest.
    """
    chances = beliefs.astype(np.float64).clip(1e-6, 1 - 1e-6)
    scores = np.log(chances / (1 - chances)) + rng.logistic(size=beliefs.shape)
    scores[beliefs == 0] = -np.inf
    hands = np.zeros(beliefs.shape, bool)
    for place in range(3):
        free = np.where(hands.any(axis=1), -np.inf, scores[:, place])
        hands[:, place] = (-free).argsort(axis=1).argsort(axis=1) < sizes[:, place, None]
    return hands


def hand_sizes(observations: np.ndarray) -> np.ndarray:
    """Count the cards of the next three seats, [B, 3], while the observer is to play a card."""
    seen = views(observations)
    places, players = np.arange(1, 4), seen["players"][:, None]
    has_played = seen["seat"][:, None] + places >= players  # in this round of turns
    return np.where(places < players, seen["hand"].sum(axis=1)[:, None] - has_played, 0)


class BeliefSearch:
    """An agent that checks `reader`'s moves by rollouts, once it holds `last_cards` or fewer."""

    wants_history = True

    def __init__(
        self, num_players: int = 2, worlds: int = 256, last_cards: int = 5, seed: int = 0
    ) -> None:
        self.worlds, self.last_cards = worlds, last_cards
        self.rng = np.random.default_rng(seed)
        self.reader = training.load_agent("reader", num_players, seed)
        self.rollout_policy = training.load_agent("pretrained", num_players, seed)

    def act(self, observations: np.ndarray, masks: np.ndarray, histories: np.ndarray) -> np.ndarray:
        actions = self.reader.act(observations, masks, histories)
        seen = views(observations)
        late = (seen["phase"] == 0) & (seen["hand"].sum(axis=1) <= self.last_cards)
        for row in np.flatnonzero(late):
            one = slice(row, row + 1)
            actions[row] = self.search(observations[one], masks[one], histories[one], actions[row])
        return actions

    def search(
        self, observation: np.ndarray, mask: np.ndarray, history: np.ndarray, default: int
    ) -> int:
        """Choose the action in one position, which comes as a batch of one row."""
        alike = like_cards(observation)[0]
        one_of_each = {alike[card]: card for card in mask[0].nonzero()[0]}
        others = [card for kind, card in one_of_each.items() if kind != alike[default]]
        if not others:
            return default
        candidates = np.array([default, *others])

        def repeated(array: np.ndarray) -> np.ndarray:
            return array.repeat(self.worlds, axis=0)

        beliefs = self.reader.beliefs(observation, mask, history)
        hands = draw_hands(repeated(beliefs), repeated(hand_sizes(observation)), self.rng)
        seed = int(self.rng.integers(1 << 62))
        worlds = States.resample(repeated(observation), repeated(history), seed=seed, hands=hands)

        # Every action meets the same worlds, so that most of the luck cancels in a difference.
        states = worlds[np.tile(np.arange(self.worlds), len(candidates))].step(repeated(candidates))
        margins = self.play_out(states)[:, worlds.seat[0]].reshape(len(candidates), self.worlds)
        gains = margins - margins[0]
        standard_errors = gains.std(axis=1) / np.sqrt(self.worlds)
        return candidates[(gains.mean(axis=1) - standard_errors).argmax()]

    def play_out(self, states: States) -> np.ndarray:
        """Finish the games with the rollout policy in all seats, and return their margins."""
        while len(live := np.flatnonzero(~states.done)):
            actions, playing = np.zeros(len(states), np.int64), states[live]
            actions[live] = self.rollout_policy.act(playing.observation, playing.action_mask)
            states = states.step(actions)
        return states.margins


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", default="pretrained")
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--deals", type=int, default=500)
    parser.add_argument("--worlds", type=int, default=256, help="for each decision")
    parser.add_argument("--last-cards", type=int, default=5, help="search from this hand size on")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()

    agent = BeliefSearch(flags.players, flags.worlds, flags.last_cards, flags.seed)
    table = {"num_players": flags.players, "deals": flags.deals, "seed": flags.seed}
    print(training.evaluate(agent, flags.against, progress=True, threads=1, **table))
    print(f"{time.process_time():.0f} CPU seconds")

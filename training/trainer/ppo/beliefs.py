"""Teaching a `Reader` where the cards were. The hidden hands are its labels, never its input."""

import numpy as np
import torch
from numpy.typing import NDArray

from ten_chinese_env.core import MAX_PLAYERS, NUM_CARDS, Games, all_rows, histories, observe_rows
from training.networks.calling import to_device
from training.networks.reader import Reader
from training.trainer.ppo.minibatches import Minibatch
from training.trainer.ppo.optimizer import Gradient, gradient_of
from training.trainer.ppo.rollout import Rollout

# At the start; it falls to zero. This is supervised learning, and so needs no smaller rate where
# the policy is only fine-tuned.
BELIEF_LEARNING_RATE = 0.015
# One decision in so many is learned from. A seat's successive ones have nearly the same label.
_STRIDE = 4
_TINY = 1e-9


def belief_gradient(
    reader: Reader, rollout: Rollout, minibatch: Minibatch
) -> tuple[Gradient, dict[str, torch.Tensor]]:
    """The loss is the cross-entropy of an unseen card's true place, in nats."""
    if not minibatch:  # under torchrun, this worker still takes the step that the others do
        return {}, {}
    parts = [rollout.games[step][rollout.rows[step][a:b:_STRIDE]] for step, a, b, _ in minibatch]
    games = np.concatenate(parts, dtype=parts[0].dtype)
    inputs = observe_rows(games, all_rows(games))[0], histories(games, all_rows(games))
    device = reader.hands.place.device
    chances = reader.beliefs(*(to_device(each, device) for each in inputs))
    places = to_device(true_places(games), device)
    unseen = chances.detach().sum(1)  # 1 or 0
    log_likelihood = chances.gather(1, places[:, None])[:, 0].clamp(min=_TINY).log()
    loss = -(log_likelihood * unseen).sum() / unseen.sum().clamp(min=1)
    return gradient_of(loss, reader.hands), {"belief_loss": loss.detach()}


def true_places(games: Games) -> NDArray[np.int64]:
    """For the seat to move, [B, 52]: 0 to 2 for a card that place 1 to 3 holds, and otherwise 3."""
    players, found = games["players"], np.full((len(games), NUM_CARDS), MAX_PLAYERS - 1)
    for place in range(1, MAX_PLAYERS):
        hands = games["hands"][all_rows(games), (games["seat"] + place) % players]
        found[((hands * (place < players))[:, None] >> np.arange(NUM_CARDS)) & 1 == 1] = place - 1
    return found

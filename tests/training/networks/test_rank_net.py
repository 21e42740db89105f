import numpy as np
import pytest
import torch

import training
from ten_chinese_env import CARD_NAMES, views
from tests.training.positions import observed, random_positions
from training.networks.features import list_options, representatives


@pytest.fixture
def network():
    torch.manual_seed(0)
    return training.RankNet(16, 2)


def test_any_batch_shape_and_dtype_gives_the_same_output(network):
    observations = torch.from_numpy(observed(random_positions())[0])
    logits, value = network(observations)
    assert (logits.shape, value.shape) == ((60, 52), (60,))
    stacked = observations.float().view(6, 10, -1)
    for call in (network, torch.vmap(network)):
        torch.testing.assert_close(call(stacked), (logits.view(6, 10, 52), value.view(6, 10)))
    torch.testing.assert_close(network(observations[3])[0], logits[3])


def test_any_numbers_give_finite_output(network):
    noise = np.random.default_rng(0).integers(-32768, 32768, (50, 594)).astype(np.int16)
    for observations in (torch.from_numpy(noise), torch.zeros(2, 594)):
        assert network(observations)[0].isfinite().all()


def test_swapping_the_two_red_suits_swaps_their_logits(network):
    observations, masks = observed(random_positions(3))
    swap = np.arange(52).reshape(13, 4)[:, [0, 2, 1, 3]].ravel()
    swapped = observations.copy()
    for part in views(swapped).values():
        if part.shape[1:] == (52,):
            part[:] = part[:, swap]
    before, after = (network(torch.from_numpy(each))[0] for each in (observations, swapped))
    legal = torch.from_numpy(masks != 0)
    torch.testing.assert_close(after[:, swap][legal], before[legal])


@pytest.mark.parametrize(
    ("players", "rules", "expected"),
    [
        (2, None, "AC AD 5C 7C"),
        (3, None, "AC AD AS 5C 7C"),
        (2, {"card_values": {"5C": 5, "5D": 5, "5S": 5}}, "AC AD 5C 7C"),
        (2, {"card_values": {"5C": 5, "5S": 5}, "red_fives_bonus": 10}, "AC AD 5C 5D 7C"),
    ],
)
def test_only_cards_that_play_alike_are_merged(players, rules, expected):
    observations = observed(random_positions(players, rules))[0][:1]
    cards = "AC AD AH AS 5C 5S 7C 7S" + (" 5D" if rules else "")
    masks = np.isin(CARD_NAMES, cards.split()).astype(np.int8)[None]
    options = list_options(representatives(observations, masks))[0]
    assert [CARD_NAMES[card] for card in options if card >= 0] == expected.split()


def test_a_wrong_observation_size_is_named(network):
    with pytest.raises(ValueError, match="594"):
        network(torch.zeros(2, 10))

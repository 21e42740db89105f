"""A network that reads the history of a deal, and says where the unseen cards are likely to be.

A move is evidence about each rank in the mover's hand: whoever discards a king while a red nine
lies open probably holds no ace. The evidence of independent moves adds up, so each turn is read on
its own, beside the table as it then lay, and the results are summed for each opponent and rank.

`fused/hands.py` computes the same faster, and a test checks that the two agree.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ten_chinese_env.core import MAX_PLAYERS, NUM_CARDS, NUM_PLAYS, NUM_RANKS, NUM_TURNS, PLAY
from training.networks.encoder import Parts, is_eager_on_cpu, partner_ranks, points_scale
from training.networks.features import TOKEN_SIZE

MAX_OPPONENTS = MAX_PLAYERS - 1
SEAT, CARD, TOOK = 0, 1, 3  # columns of a history; the captured cards are from TOOK on
TURN_FEATURES, MOVE_FEATURES = 16, 20
_WIDTH, EVIDENCE_WIDTH, HEAD_WIDTH = 32, 16, 64
MAX_LOG_ODDS = 8.0
SINKHORN_ROUNDS = 8
TINY = 1e-20


class Turns(NamedTuple):
    """N turns from a batch of histories."""

    ranks: Tensor  # [N, 13, TURN_FEATURES]
    move: Tensor  # [N, MOVE_FEATURES]: the played rank's features, and what the card did
    game: Tensor  # [N] its row in the batch
    place: Tensor  # [N] of the mover, counted from the observer


class HandReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rank = nn.Linear(TURN_FEATURES, _WIDTH, bias=False)
        self.appeal = nn.Linear(_WIDTH, EVIDENCE_WIDTH, bias=False)
        self.move = nn.Sequential(
            nn.Linear(MOVE_FEATURES, 2 * _WIDTH), nn.ReLU(), nn.Linear(2 * _WIDTH, EVIDENCE_WIDTH)
        )
        self.evidence = nn.Linear(2 * EVIDENCE_WIDTH, HEAD_WIDTH, bias=False)
        self.present = nn.Linear(TOKEN_SIZE, HEAD_WIDTH, bias=False)
        self.place = nn.Parameter(torch.zeros(MAX_OPPONENTS, HEAD_WIDTH))
        self.own = nn.Linear(HEAD_WIDTH, HEAD_WIDTH, bias=False)
        self.shared = nn.Linear(HEAD_WIDTH, HEAD_WIDTH)
        self.head = nn.Linear(HEAD_WIDTH, 2, bias=False)

    def forward(self, seen: Parts, histories: Tensor, tokens: Tensor) -> Tensor:
        """The chance that each of P opponents, and last the stock, has each card: [B, P + 1, 52].

        `tokens` are `RankNet`'s. P is 3, or less where no game of the batch needs so many.
        """
        size, opponents = histories.shape[0], MAX_OPPONENTS
        if is_eager_on_cpu(histories) and size:
            opponents = int(seen["players"].max().clamp(2, MAX_PLAYERS)) - 1
        evidence = self._evidence(describe_turns(seen, histories), size, opponents)
        evidence = torch.cat([evidence, evidence[partner_ranks(evidence.device)]], 3) / 2

        hidden = self.evidence(evidence) + self.present(tokens)[:, :, None]
        hidden = (hidden + self.place[:opponents]).relu_()  # [13, B, P, width]
        # The mean over the ranks can tell what kind of player this is.
        hidden = hidden + (self.own(hidden) + self.shared(hidden.sum(0) / NUM_RANKS)).relu_()
        base, per_point = self.head(hidden).float().permute(3, 1, 2, 0)[..., None].unbind()
        points = (seen["values"] * points_scale(seen)).reshape(size, 1, NUM_RANKS, 4)
        log_odds = torch.addcmul(base, per_point, points).flatten(2)
        log_odds = MAX_LOG_ODDS * (log_odds / MAX_LOG_ODDS).tanh()
        return locate(log_odds, seen["unseen"], hand_sizes(seen)[:, :opponents])

    def _evidence(self, turns: Turns, size: int, opponents: int) -> Tensor:
        """Each rank's appeal against the move made, summed over a player's turns: [13, B, P, E]."""
        appeal = self.appeal(self.rank(turns.ranks.to(self.place.dtype)).relu_())
        made = self.move(turns.move.to(self.place.dtype))
        by_turn = (appeal - made[:, None]).relu_().flatten(1)
        places = opponents + 1
        player = turns.game * places + turns.place.clamp(max=opponents)
        summed = by_turn.new_zeros(size * places, by_turn.shape[1]).index_add(0, player, by_turn)
        summed = summed.reshape(size, places, NUM_RANKS, EVIDENCE_WIDTH)
        return summed[:, 1:].permute(2, 0, 1, 3)


def describe_turns(seen: Parts, histories: Tensor) -> Turns:
    """Each opponent's turn, with the table as it then lay.

    Outside eager use a shape must not depend on the data, so all 24 turns are listed. The
    observer's own, and those not yet played, then have place 0.
    """
    size, device = histories.shape[0], histories.device
    plays, seats = histories[:, ::2], histories[:, ::2, SEAT]
    places = (seats - seen["seat"].long()) % seen["players"].long().clamp(min=1) * (seats >= 0)
    index = torch.arange(size * NUM_TURNS, device=device)
    if is_eager_on_cpu(histories):
        index = index[places.flatten() > 0]
    game, turn = index // NUM_TURNS, (index % NUM_TURNS)[:, None].float()

    def by_card(default: Tensor, cards: Tensor, numbers: Tensor) -> Tensor:
        """[N, 52]: `default`, but with a number at each of `cards` [B, K] that is not -1."""
        columns = cards.flatten(1).clamp(-1, NUM_CARDS - 1) + 1
        numbers = numbers.float().expand(cards.shape).flatten(1)
        table = functional.pad(default, (1, 0)).scatter(1, columns, numbers)
        return table[:, 1:].index_select(0, game)

    # Turns are -1 for what happened before the first, and 24 for what is still to come.
    turn_of_row = torch.arange(NUM_PLAYS, device=device) // 2
    hidden_now = seen["unseen"] + seen["hand"] + seen["peeked"]
    shown_at = by_card(hidden_now * (NUM_TURNS + 1) - 1, histories[:, :, CARD], turn_of_row)
    taken_at = by_card(
        seen["layout"] * (NUM_TURNS + 1) - 1, histories[:, :, TOOK:], turn_of_row[:, None]
    )
    played_by = by_card(torch.full_like(hidden_now, -1), plays[:, :, CARD], seats)
    points = (seen["values"] * points_scale(seen)).index_select(0, game)
    play = plays.flatten(0, 1).index_select(0, index)

    hidden = (shown_at >= turn).float()
    on_layout = (1 - hidden) * (taken_at >= turn)
    in_hand = hidden * (played_by == play[:, SEAT, None])  # as this and later moves have proved
    played = in_hand * (shown_at == turn)
    sets = [played, in_hand - played, on_layout, on_layout * points, hidden, hidden * points]

    every_rank = torch.arange(NUM_RANKS, device=device)
    rank_of_card = torch.arange(NUM_CARDS, device=device)[:, None] // 4
    partners = partner_ranks(device)
    to_rank_and_partner = (rank_of_card == torch.cat([every_rank, partners])).float()
    by_rank = (torch.stack(sets, 1) @ to_rank_and_partner).reshape(-1, 2 * len(sets), NUM_RANKS)
    left = NUM_TURNS - turn
    about_turn = torch.cat([torch.ones_like(left), left / (NUM_TURNS / 2) - 1, 4 / (left + 2)], 1)
    ranks = torch.cat(
        [
            by_rank.transpose(1, 2),
            (every_rank == partners).float()[:, None].expand(by_rank.shape[0], -1, -1),
            about_turn[:, None].expand(-1, NUM_RANKS, -1),
        ],
        2,
    )

    cards = play.clamp(0, NUM_CARDS - 1)
    captured = (play[:, TOOK:] >= 0).float()
    played_rank = (cards[:, CARD] // 4)[:, None, None].expand(-1, 1, TURN_FEATURES)
    move = [
        ranks.gather(1, played_rank)[:, 0],
        points.gather(1, cards[:, CARD, None]),
        captured.sum(1, keepdim=True),
        (captured * points.gather(1, cards[:, TOOK:])).sum(1, keepdim=True),
        seen["players"].index_select(0, game) - 2,
    ]
    return Turns(ranks, torch.cat(move, 1), game, places.flatten().index_select(0, index))


def hand_sizes(seen: Parts) -> Tensor:
    """How many cards each opponent holds, [B, 3]."""
    players, has_played = seen["players"].clamp(min=1), (seen["phase"] != PLAY).float()
    places = torch.arange(1, MAX_PLAYERS, device=players.device)
    turns_left = NUM_TURNS - seen["turn"] - has_played
    wait = (places - seen["to_move"] - has_played + 2 * players).remainder(players)
    return ((turns_left - wait) / players).ceil().clamp(min=0) * (places < players)


def locate(log_odds: Tensor, cards: Tensor, sizes: Tensor) -> Tensor:
    """The chance that each of P hands, and last the stock, has each of `cards`: [B, P + 1, 52].

    Sinkhorn's scaling fits the `log_odds` [B, P, 52] of each hand against the stock to two facts: a
    card is in one place, and each hand has its size in `sizes` [B, P].
    """
    odds = functional.pad(log_odds, (0, 0, 0, 1)).exp() * cards[:, None]
    in_stock = (cards.sum(1, keepdim=True) - sizes.sum(1, keepdim=True)).clamp(min=0)
    weights = sizes = torch.cat([sizes, in_stock], 1)[:, :, None]

    def shares(odds: Tensor) -> Tensor:
        return odds / odds.sum(1, keepdim=True).clamp(min=TINY)

    fixed = odds.detach()  # once they fit, the weights add nothing to the likelihood's gradient
    for _ in range(SINKHORN_ROUNDS):
        weights = weights * sizes / shares(fixed * weights).sum(2, keepdim=True).clamp(min=TINY)
    return shares(odds * weights)

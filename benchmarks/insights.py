"""What `pretrained` shows about the game: the worth of each seat, and when not to capture."""

import argparse

import numpy as np

import ten_chinese_env
import training
from training.evaluation.statistics import estimate

PARTNERS = [8, 7, 6, 5, 4, 3, 2, 1, 0, 9, 10, 11, 12]
SEED = 1226


def declined_shares(players, games=3000):
    """For each kind of turn with both a capture and a discard on offer: how often it discards."""
    env = ten_chinese_env.BatchEnv(games, players, SEED, capture="best")
    agent, step = training.load_agent("pretrained", players), env.reset()
    offered, declined = {}, {}
    for _ in range(24):
        actions = agent.act(step.observation, step.action_mask)
        seen = ten_chinese_env.views(step.observation.astype(np.int64))
        hand, lying, unseen, values = (
            seen[name].reshape(-1, 13, 4) for name in ("hand", "layout", "unseen", "values")
        )
        captures = hand.any(2) & lying.any(2)[:, PARTNERS]  # by the rank played
        prize = (lying * values).max(2)[:, PARTNERS]
        both = captures.any(1) & (hand.any(2) & ~captures).any(1)
        on_layout = (captures * prize).max(1)
        from_hand = (captures * (hand * values).max(2)).max(1)
        contested = (captures & unseen.any(2)).any(1)
        kinds = {
            "Any capture": both,
            "Points on the layout, which another card could take": both
            & (on_layout > 0)
            & contested,
            "Points on the layout, which no unseen card can take": both
            & (on_layout > 0)
            & ~contested,
            "Points only on the hand card": both & (on_layout == 0) & (from_hand > 0),
            "No points on either card": both & (on_layout == 0) & (from_hand == 0),
        }
        discards = ~captures[np.arange(games), actions // 4]
        for kind, rows in kinds.items():
            offered[kind] = offered.get(kind, 0) + rows.astype(int)
            declined[kind] = declined.get(kind, 0) + (rows & discards).astype(int)
        step = env.step(actions)
    cells = {}
    for kind, turns in offered.items():
        share = declined[kind].sum() / turns.sum()
        error = estimate((declined[kind] - share * turns) / turns.mean()).ci95  # a deal is a sample
        cells[kind] = f"{100 * share:.1f}% ± {100 * error:.1f}"
    return cells


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Players | Seat 0 | Seat 1 | Seat 2 | Seat 3 |\n|---|--:|--:|--:|--:|")
    for players in (2, 3, 4):
        result = training.evaluate(
            "pretrained", "pretrained", num_players=players, deals=16_000 // players, seed=SEED
        )
        cells = [f"{seat.margin:+.1f} ± {seat.margin_ci95:.1f}" for seat in result.by_seat]
        print(f"| {players} | {' | '.join(cells + [''] * (4 - players))} |".replace("| -", "| −"))
    print("\n| On offer | 2 players | 3 players | 4 players |\n|---|--:|--:|--:|")
    columns = [declined_shares(players) for players in (2, 3, 4)]
    for kind in columns[0]:
        print(f"| {kind} | {' | '.join(column[kind] for column in columns)} |")


if __name__ == "__main__":
    main()

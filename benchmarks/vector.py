"""The native vector env beside Gymnasium's SyncVectorEnv over our single env, on one core.

Both play the same games against `greedy`, and return fresh Dict observations and infos. The learner
plays its lowest legal card, which is timed with them.
"""

import argparse

from common import Work, compare, pin_to_one_core

TARGET = 20


def stepping(num_envs: int, mode: str, opponent: object, players: int) -> Work:
    import gymnasium

    envs = gymnasium.make_vec(
        "ten_chinese_env:ChineseTen-v0",
        num_envs,
        vectorization_mode=mode,
        num_players=players,
        opponent=opponent,
        on_illegal="raise",
    )
    observations, _ = envs.reset(seed=list(range(num_envs)))

    def work() -> int:
        nonlocal observations
        for _ in range(16):  # about a deal, so that resets have their share
            observations, *_ = envs.step(observations["action_mask"].argmax(axis=1))
        return 16 * num_envs

    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2.0, help="of CPU for each row")
    args = parser.parse_args()
    print(pin_to_one_core())

    import gymnasium

    from ten_chinese_env import baseline

    rows = {
        "SyncVectorEnv": ("sync", "greedy"),
        "native": ("vector_entry_point", "greedy"),
        "native, greedy as an agent object": ("vector_entry_point", baseline("greedy", seed=0)),
    }
    works = {name: stepping(args.envs, *row, args.players) for name, row in rows.items()}
    rates = compare(works, args.seconds, rounds=3)
    print(f"gymnasium {gymnasium.__version__}, {args.envs} envs, {args.players} players")
    for name, rate in rates.items():
        print(
            f"{name:<36}{rate:>12,.0f} steps per CPU second{rate / rates['SyncVectorEnv']:>8.1f}x"
        )
    ratio = rates["native"] / rates["SyncVectorEnv"]
    print(f"target {TARGET}x: {'met' if ratio >= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()

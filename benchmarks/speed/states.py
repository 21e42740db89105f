"""`States`, beside a `BatchEnv` step and OpenSpiel's C++ Leduc hold'em."""

from benchmarks.common import Work, compare, pin_to_one_core, print_header, print_row
from ten_chinese_env import BatchEnv, States, baseline, information_keys
from ten_chinese_env.support.checks import require

TURNS = 24


def leduc_children() -> Work:
    """Calls `child()` for each action of each decision in one deal's tree."""
    state = require("pyspiel", "openspiel").load_game("leduc_poker").new_initial_state()
    waiting, edges = [state], []
    while waiting:
        state = waiting.pop()
        actions = state.legal_actions()
        if state.is_chance_node():
            actions = actions[:1]
        else:
            edges += [(state, action) for action in actions]
        waiting += [state.child(action) for action in actions]

    def work() -> int:
        for state, action in edges:
            state.child(action)
        return len(edges)

    return work


def states(rows: int = 4096, seconds: float = 2) -> None:
    """Steps, worlds and keys, over the turns of the same random deals, on one core.

    The actions are chosen beforehand, so no row's time includes choosing them.
    """
    print(f"{pin_to_one_core()}; {rows:,} rows\n")
    batch, player = BatchEnv(rows, seed=0), baseline("random", 0)
    batch.reset()
    saved, positions, actions = batch.states(), [batch.states()], []
    for _ in range(TURNS):  # no deal ends sooner
        actions.append(player.act(positions[-1].observation, positions[-1].action_mask))
        positions.append(positions[-1].step(actions[-1]))
    seen = [(each.observation, each.history()) for each in positions[:-1]]

    def batch_steps() -> int:
        batch.reset(seed=0)
        for chosen in actions:
            batch.step(chosen)
        return TURNS * rows

    def states_steps(observe: bool) -> int:
        current = saved
        for chosen in actions:
            current = current.step(chosen)
            if observe:
                _ = current.observation, current.action_mask, current.seat
        return TURNS * rows

    works = {
        "`BatchEnv.step`": batch_steps,
        "`States.step`, with observations, masks and seats": lambda: states_steps(True),
        (bare := "`States.step` alone"): lambda: states_steps(False),
        "`States.resample`": lambda: sum(len(States.resample(*each, seed=0)) for each in seen),
        "`States.resample`, the latest turn": lambda: len(States.resample(*seen[-1], seed=0)),
        "`information_keys`": lambda: sum(len(information_keys(*each)) for each in seen),
        (leduc := "OpenSpiel's `child()` on Leduc"): leduc_children(),
    }
    rates = compare(works, seconds, rounds=10)
    print_header("", "ns a row", "`BatchEnv` steps")
    for name, rate in rates.items():
        print_row(name, f"{1e9 / rate:,.0f}", f"{rates['`BatchEnv.step`'] / rate:.1f}")
    print(f"\n`States.step` alone / `child()`: {rates[bare] / rates[leduc]:.1f} times as quick")

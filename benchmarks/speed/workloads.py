"""Every feature, through each interface that users call, as one table of workloads."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ten_chinese_env
from benchmarks.speed import jobs


class Workload(NamedTuple):
    name: str
    job: Callable[[int], int]
    size: int  # the small one: the job also runs at ten times this
    unit: str  # of the work that the job counts
    peer: str = ""  # a workload of the same group, to give a ratio to
    compared: bool = False  # it is also timed beside another checkout
    grows: bool = True  # False if it has only one size
    is_command: bool = False


def _playing(name: str, rows: int, deals: int, compared: bool = False) -> list[Workload]:
    """An agent's `act`, on a batch of rows and on the single rows of some deals."""
    label, act = ("A `Mixture` of three" if name == "mixture" else f"`{name}`"), jobs.acting(name)
    batched, single = partial(jobs.in_batches, call=act), partial(jobs.one_at_a_time, call=act)
    return [
        Workload(f"{label}, a batch", batched, rows, "rows", compared=compared),
        Workload(f"{label}, one row", single, deals, "rows", compared=compared),
    ]


def _each_step(name: str, deals: int, call: Callable, **options: str) -> Workload:
    return Workload(name, partial(jobs.aec_deals, each_step=call, **options), deals, "deals")


def _gymnasium(opponent: str, deals: int, compared: bool = False) -> Workload:
    job = partial(jobs.gymnasium_deals, opponent=opponent)
    return Workload(f"Gymnasium env against `{opponent}`", job, deals, "deals", compared=compared)


def _command(line: str, size: int, unit: str) -> Workload:
    name = line.format(size="N", out="OUT", records="FILE")
    grows = "{size}" in line or "{records}" in line
    job = partial(jobs.command, line=line)
    return Workload(f"`{name}`", job, size, unit, grows=grows, is_command=True)


SYNC = "Gymnasium's `SyncVectorEnv` of our single env"
STEP = "`BatchEnv.step`"
CHILD = "`child()` on OpenSpiel's C++ Leduc"
ISMCTS = "OpenSpiel's C++ ISMCTS, `oh_hell` of 24 cards"
JSON = "`json.loads`, which checks nothing"

ENVIRONMENTS = [
    Workload("AEC env", jobs.aec_deals, 100, "deals"),
    Workload("AEC env, one match", jobs.match_deals, 100, "deals"),
    Workload("Parallel env", jobs.parallel_deals, 50, "deals"),
    _gymnasium("greedy", 100),
    _gymnasium("pretrained", 20, compared=True),
    _gymnasium("reader", 2),
    Workload("Vector env against `greedy`", jobs.vector_steps, 1024, "steps", peer=SYNC),
    Workload(
        "Vector env against an agent object",
        lambda size: jobs.vector_steps(size, jobs.agent("greedy")),
        1024,
        "steps",
        peer=SYNC,
    ),
    Workload(SYNC, partial(jobs.vector_steps, mode="sync", steps=16), 32, "steps"),
    Workload("SB3 `VecEnv`", jobs.sb3_steps, 64, "steps"),
    Workload("OpenSpiel game, with information states", jobs.openspiel_deals, 5, "deals"),
    Workload("`BatchEnv`", jobs.batch_deals, 1024, "games"),
    Workload("`BatchEnv.save` and `restore`", jobs.saved_games, 1024, "games"),
    _each_step("Text at each step", 10, lambda env, _: env.render(), render_mode="ansi"),
    _each_step("A picture at each step", 1, lambda env, _: env.render(), render_mode="rgb_array"),
    _each_step(
        "`describe` at each step",
        5,
        lambda env, seen: ten_chinese_env.describe(seen, env.history()),
    ),
    _each_step(
        "`resample` at each step",
        5,
        lambda env, seen: ten_chinese_env.resample(seen, env.history()),
    ),
]
GAME_TREE = [
    Workload(STEP, jobs.batch_steps, 1024, "rows"),
    Workload(
        "`States.step`, with observations, masks and seats",
        partial(jobs.states_steps, observe=True),
        1024,
        "rows",
        peer=STEP,
    ),
    Workload("`States.step` alone", partial(jobs.states_steps, observe=False), 1024, "rows", CHILD),
    Workload(CHILD, jobs.leduc_children, 100, "rows"),
    Workload("`States.resample`", partial(jobs.in_batches, call=jobs.resample), 1024, "rows", STEP),
    Workload("`information_keys`", partial(jobs.in_batches, call=jobs.keys), 1024, "rows", STEP),
    Workload(
        "`information_keys`, one row", partial(jobs.one_at_a_time, call=jobs.keys), 20, "rows"
    ),
    Workload("`like_cards`", partial(jobs.in_batches, call=jobs.like_cards), 1024, "rows", STEP),
]
AGENTS = [
    *_playing("greedy", 1024, 20),
    *_playing("pretrained", 256, 10, compared=True),
    *_playing("reader", 128, 2, compared=True),
    *_playing("mixture", 64, 1),
    Workload("`search:256`", partial(jobs.search_playouts, players=2), 4, "playouts", ISMCTS),
    Workload(
        "`search:256`, 4 players", partial(jobs.search_playouts, players=4), 4, "playouts", ISMCTS
    ),
    Workload(
        ISMCTS,
        partial(jobs.ismcts_playouts, name="oh_hell(players=3,num_tricks_fixed=8)"),
        8,
        "playouts",
    ),
    Workload("`advise`", jobs.advice, 1, "calls"),
]
RECORDS = [
    Workload(
        "`BatchEnv` with `record=`",
        partial(jobs.recording, play=jobs.batch_deals),
        1024,
        "games",
        compared=True,
    ),
    Workload("AEC env with `record=`", partial(jobs.recording, play=jobs.aec_deals), 50, "games"),
    Workload(
        "`read_records`",
        partial(jobs.reading, read=jobs.read_records),
        500,
        "games",
        peer=JSON,
        compared=True,
    ),
    Workload(
        "`record_arrays`",
        partial(jobs.reading, read=ten_chinese_env.record_arrays),
        500,
        "games",
        peer=JSON,
        compared=True,
    ),
    Workload(JSON, partial(jobs.reading, read=jobs.load_json), 500, "games"),
]
TRAINING_AND_MEASURING = [
    Workload("`train`", jobs.training_deals, 500, "deals"),
    Workload(
        "`train` with a user's loss", partial(jobs.training_deals, loss=jobs.own_loss), 500, "deals"
    ),
    Workload(
        "`train` of a reader", partial(jobs.training_deals, architecture="reader"), 200, "deals"
    ),
    Workload(
        "`evaluate` of `pretrained`",
        lambda deals: jobs.evaluation_games(deals, "pretrained"),
        200,
        "games",
    ),
    # A rare ending takes as long as twenty deals, so two sizes would say nothing of the growth.
    Workload(
        "`evaluate` of `planner`",
        lambda deals: jobs.evaluation_games(deals, "planner"),
        16,
        "games",
        grows=False,
    ),
    Workload(
        "`evaluate` of `planner`, 3 players",
        lambda deals: jobs.evaluation_games(deals, "planner", num_players=3),
        2,
        "games",
    ),
    Workload(
        "`evaluate` over matches",
        lambda deals: jobs.evaluation_games(deals, "greedy", match=ten_chinese_env.Match(4)),
        200,
        "games",
    ),
    Workload("`compare`", jobs.comparison_games, 200, "games"),
    Workload("`tournament` of three", jobs.tournament_deals, 100, "deals"),
    Workload(
        "`exploitability` on `medium`, with `openings=`", jobs.sampled_openings, 2, "openings"
    ),
    Workload(
        "`exploitability` of a sampling reader on `medium`",
        lambda openings: jobs.first_openings(openings, "exploitability", "reader", sample=True),
        2,
        "openings",
        compared=True,
        grows=False,
    ),
    Workload(
        "`expected_margin` on `medium`",
        lambda openings: jobs.first_openings(openings, "expected_margin", "greedy", "random"),
        3,
        "openings",
    ),
    Workload("`solve` on `medium`", jobs.solved_openings, 1, "openings"),
    Workload(
        "`exploit`, exact",
        partial(jobs.audit_size, audit="exact", counted_by="endgames"),
        10,
        "endings",
    ),
    Workload(
        "`exploit`, local", partial(jobs.audit_size, audit="local", counted_by="deals"), 4, "deals"
    ),
    Workload(
        "`exploit`, learned",
        partial(jobs.audit_size, audit="learned", counted_by="deals", eval_deals=100),
        200,
        "deals",
    ),
]
COMMANDS = [
    _command("--help", 1, "calls"),
    _command("advise --hand 9S,3C,KH --layout AH,KD", 1, "calls"),
    _command("train --deals {size} --out {out}", 500, "deals"),
    _command("eval pretrained --deals {size} --record {out}", 400, "deals"),
    _command("eval pretrained --against reader --precision 0.1", 1, "calls"),
    _command("tournament pretrained greedy random --deals {size} --out {out}", 100, "deals"),
    _command("exploit pretrained --audit exact --endgames {size}", 10, "endings"),
    _command("exploit pretrained --audit local --deals 4", 1, "calls"),
    _command("replay {records} --check", 1000, "games"),
]

# For each group: its workloads, and whether they are so slow that they run only once.
GROUPS = {
    "Environments": (ENVIRONMENTS, False),
    "The game tree": (GAME_TREE, False),
    "Agents": (AGENTS, False),
    "Records": (RECORDS, False),
    "Training, evaluation and audits": (TRAINING_AND_MEASURING, True),
    "Commands, with their start": (COMMANDS, True),
}
WORKLOADS = {each.name: each for workloads, _ in GROUPS.values() for each in workloads}

"""How quick is each part, beside a peer? Peers run in turns, on the same cores.

The peers of `engine` are in benchmarks/requirements.txt. `trainer` needs the sb3 extra, `search`
and `states` the openspiel extra, and `table` the play extra.
"""

from benchmarks.common import run_parts
from benchmarks.speed.agents import evaluation, networks, search
from benchmarks.speed.cores import scaling, threads
from benchmarks.speed.engine import engine, vector
from benchmarks.speed.records import records, table
from benchmarks.speed.startup import startup
from benchmarks.speed.states import states
from benchmarks.speed.trainer import trainer

if __name__ == "__main__":
    run_parts(
        __doc__,
        engine,
        vector,
        states,
        trainer,
        scaling,
        threads,
        search,
        networks,
        evaluation,
        records,
        table,
        startup,
    )

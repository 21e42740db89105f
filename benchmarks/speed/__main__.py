"""How quick is each part, beside a peer? Peers run in turns, on the same cores.

The peers of `engine` are in benchmarks/requirements.txt. The other parts need the extras play,
render, sb3 and openspiel.
"""

from benchmarks.common import run_parts
from benchmarks.speed.browser import table
from benchmarks.speed.cores import scaling, threads
from benchmarks.speed.engine import engine
from benchmarks.speed.features import comparison, features
from benchmarks.speed.planner import planner
from benchmarks.speed.startup import startup
from benchmarks.speed.trainer import trainer

if __name__ == "__main__":
    parts = comparison, engine, threads, trainer, features, planner, scaling, table, startup
    run_parts(__doc__, *parts, compares="comparison")

"""A default run's memory over half an hour, and the share of its time that is not learning."""

import argparse
import collections
import resource
import tempfile

from common import resident_bytes

import training


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    seconds = 60 * parser.parse_args().minutes
    memory, phases = collections.defaultdict(int), collections.Counter()

    def watch(entry):
        sixth = min(int(6 * entry["progress"]), 5)
        memory[sixth] = max(memory[sixth], resident_bytes())
        phases.update(entry["time"])

    with tempfile.TemporaryDirectory() as run:
        training.train(training.TrainConfig(seconds=seconds, out=run), progress=watch)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        result = training.evaluate(run, deals=10_000, seed=1)
    print("MB in each sixth of the run:", *(f"{size / 2**20:.0f}" for size in memory.values()))
    print(f"peak: {peak:.0f} MB")
    print("time:", ", ".join(f"{name} {spent / seconds:.1%}" for name, spent in phases.items()))
    print(f"against greedy: {result.margin:+.2f} ± {result.margin_ci95:.2f}")


if __name__ == "__main__":
    main()

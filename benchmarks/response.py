"""What a response that starts from a released agent's weights wins from it, after a long run.

This is the stronger half of `chinese-ten exploit --audit learned`, with the released agents'
settings: a response from scratch spends its time catching up.
"""

import argparse
import tempfile

from common import cpu_name

import training
from training.agents.loading import load_player
from training.audits.learned import learn_response
from training.released import released_file, released_weights

GAMES, SEED = 24_000, 1228  # the seed is used for nothing else


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--agent", choices=["pretrained", "reader"], default="pretrained")
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--out", help="keep the response's run in this folder")
    options = parser.parse_args()
    players = options.players
    with tempfile.TemporaryDirectory() as temporary:
        config = training.TrainConfig.load(
            released_file("pretrained.toml"),
            players=players,
            seconds=60 * options.minutes,
            seed=SEED,
            out=options.out or temporary,
        )
        found = learn_response(
            load_player(options.agent, players, SEED),
            config,
            weights=released_weights(options.agent, players),
            network=None,
            deals=GAMES // players,
            keep=False,
        )
    print(f"{cpu_name()}, {players} players, {found.training_deals:,} training deals")
    print(f"the response wins {found.margin:+.2f} ± {found.margin_ci95:.2f}")


if __name__ == "__main__":
    main()

"""Let a language model play, as any function from a prompt to a reply.

    python examples/language_model.py --model my_module:ask --games 20 --record games.jsonl

Without `--model` you are the model: the prompt is printed, and you type the reply. A function for
a real one is a few lines around its client, and the example itself connects to nothing:

    def ask(prompt: str) -> str:
        return client.complete(prompt)

A reply that is no legal move is counted, and the model is asked again with the reason. An error
from the model, or Ctrl-C, ends the session with the results of all finished games. Each of those is
in the record file from the moment that it ends.
"""

import argparse
import dataclasses
import pkgutil
import re
import sys
from collections.abc import Callable

import numpy as np

import ten_chinese_env
import training

Model = Callable[[str], str]

PROMPT = """You are playing the card game Chinese Ten. Win as many points as you can.

{position}

You may think aloud. End your reply with the number of one legal action, as in "Action: 17"."""
RETRY = """

Your last reply was:
{reply}

It did not end with a legal action. The legal numbers are {legal}. Try again."""


@dataclasses.dataclass
class Results:
    margins: list[float] = dataclasses.field(default_factory=list)  # in points, by finished game
    replies: int = 0
    illegal_replies: int = 0
    random_moves: int = 0  # made for the model, when all of its attempts were illegal
    error: BaseException | None = None  # what ended the session early

    def __str__(self) -> str:
        summary = f"{len(self.margins)} games"
        if self.margins:
            summary += f", margin {np.mean(self.margins):+.1f}"
        # The two games of a deal are not independent, so each pair is one sample.
        deals = np.reshape(self.margins[: len(self.margins) // 2 * 2], (-1, 2)).mean(axis=1)
        if len(deals) > 1 and deals.std():
            summary += f" (standard error {deals.std(ddof=1) / np.sqrt(len(deals)):.1f})"
        return (
            f"{summary}. {self.illegal_replies} of {self.replies} replies were no legal move, "
            f"and {self.random_moves} moves were made at random for the model."
        )


def parse_action(reply: str) -> int | None:
    """Read the last "Action: N" of a reply, or a reply that is only a number."""
    found = re.findall(r"(?:action[:*\s]+|^\s*(?=\d+\s*$))(\d{1,9})\b", reply, re.IGNORECASE)
    return int(found[-1]) if found else None


def ask(
    model: Model, position: str, legal: list[int], attempts: int, results: Results
) -> int | None:
    """Return the model's move, or None if none of its attempts is legal."""
    prompt = first_prompt = PROMPT.format(position=position)
    for _ in range(attempts):
        reply = model(prompt) or ""  # some clients give None for an empty reply
        results.replies += 1
        if (action := parse_action(reply)) in legal:
            return action
        results.illegal_replies += 1
        prompt = first_prompt + RETRY.format(reply=reply, legal=legal)
    return None


def play(
    model: Model,
    against: str = "greedy",
    *,
    games: int = 20,
    attempts: int = 3,
    rules: str = "standard",
    seed: int = 0,
    record: str | None = None,
) -> Results:
    """Play two-player games. The model plays each deal from both seats, which cancels some luck."""
    env = ten_chinese_env.env(rules=rules, record=record)
    opponent = training.load_agent(against, seed=seed)
    results, rng = Results(), np.random.default_rng(seed)
    try:
        for game in range(games):
            seat = game % 2
            if seat == 0:
                deal = int(rng.integers(1 << 62))
            env.reset(seed=deal)
            while not any(env.terminations.values()):
                seen, history = env.observe(env.agent_selection), env.history()
                legal = np.flatnonzero(seen["action_mask"]).tolist()
                if len(legal) == 1:
                    action = legal[0]
                elif env.agent_selection == f"player_{seat}":
                    position = ten_chinese_env.describe(seen, history)
                    action = ask(model, position, legal, attempts, results)
                    if action is None:
                        action = np.random.default_rng([deal, results.replies]).choice(legal)
                        results.random_moves += 1
                else:
                    inputs = [seen["observation"], seen["action_mask"]]
                    inputs += [history] if getattr(opponent, "wants_history", False) else []
                    action = opponent.act(*(each[None] for each in inputs))[0]
                env.step(action)
            scores = env.unwrapped.scores
            results.margins.append(float(scores[seat] - np.mean(scores)))
    except (Exception, KeyboardInterrupt) as error:
        results.error = error
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="module:function, from the working folder or installed")
    parser.add_argument("--against", default="greedy")
    parser.add_argument("--games", type=int, default=20)
    parser.add_argument("--attempts", type=int, default=3, help="for each move")
    parser.add_argument("--rules", default="standard")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--record", default="language_model.jsonl", help="games are added to it")
    flags = vars(parser.parse_args())

    sys.path.append("")  # the working folder
    name = flags.pop("model")
    results = play(pkgutil.resolve_name(name) if name else lambda text: input(f"{text}\n"), **flags)
    print(results)
    if results.error:
        raise results.error

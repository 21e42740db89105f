"""Deals that three unrelated engines played, replayed here and in the second implementation."""

import json

import numpy as np
import pytest

import ten_chinese_env
from tests import reference
from tests.env.scenarios import named
from tests.reference import DECK, INDEX

FILES = {
    "standard": (["cpp-chinese-ten", "ts-agent-game-table", "go-trumpcards"], 522),
    "optional_capture": (["ts-agent-game-table-optional-capture"], 200),
}


@pytest.fixture(params=FILES)
def played(request, engine_games):
    names, count = FILES[request.param]
    texts = [(engine_games / f"{name}.jsonl").read_text() for name in names]
    games = [json.loads(line) for text in texts for line in text.splitlines()]
    assert len(games) == count
    return request.param, games


def next_action(game, history, choosing):
    shown = int((history[:, 1] >= 0).sum())
    if not choosing:
        return INDEX[game["plays"][shown]["card"]]
    play = game["plays"][shown - 1]
    return INDEX[(play["took"] or [play["card"]])[0]]


def plays_of(history):
    return [
        (seat, DECK[card], ("hand", "stock")[flipped], {DECK[c] for c in took if c >= 0})
        for seat, card, flipped, *took in history.tolist()
        if card >= 0
    ]


def recorded(game):
    return [(play["seat"], play["card"], play["from"], set(play["took"])) for play in game["plays"]]


def test_the_aec_env_replays_them(played):
    rules, games = played
    envs = {players: ten_chinese_env.env(players, rules) for players in (2, 3, 4)}
    for game in games:
        env = envs[game["players"]]
        env.reset(options={"deal": game})
        while not env.terminations["player_0"]:
            seen = env.last()[0]["observation"]
            env.step(next_action(game, env.history(), seen[3 * 52 : 4 * 52].any()))
        assert plays_of(env.history()) == recorded(game)
        assert env.scores == game["scores"]
        assert named(ten_chinese_env.views(env.state())["layout"]) == set(game["left"])


@pytest.mark.parametrize("players", [2, 3, 4])
def test_the_batch_replays_them(played, players):
    rules, games = played
    games = [game for game in games if game["players"] == players]
    batch = ten_chinese_env.BatchEnv(len(games), players, 0, rules=rules)
    step, live = batch.reset(deals=games), np.ones(len(games), bool)
    while live.any():
        actions, histories = step.action_mask.argmax(axis=1), batch.history()
        choosing = ten_chinese_env.views(step.observation)["pending"].any(axis=1)
        for row in np.flatnonzero(live):
            actions[row] = next_action(games[row], histories[row], choosing[row])
        step = batch.step(actions)
        for row in np.flatnonzero(live & step.done):
            assert step.scores[row].tolist() == games[row]["scores"]
            # A finished row restarts at once, so its last turn shows in the scores alone.
            assert plays_of(histories[row])[:46] == recorded(games[row])[:46]
        live &= ~step.done


def test_the_second_implementation_replays_them(played):
    rules, games = played
    for game in games:
        other = reference.Game(game, optional_capture=rules == "optional_capture")
        while not other.over:
            play = game["plays"][len(other.plays)]
            other.act(play["took"][0] if other.waiting and play["took"] else play["card"])
        assert [(p.seat, p.card, p.source, set(p.took)) for p in other.plays] == recorded(game)
        assert (other.scores(), set(other.layout)) == (game["scores"], set(game["left"]))

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ten_chinese_env
from ten_chinese_env import Match, Rules, read_records
from ten_chinese_env.display.text import Captions
from tests.env import scripted
from tests.env.scripted import play_randomly, random_record, scripted_record

pygame = pytest.importorskip("pygame")
scene = pytest.importorskip("ten_chinese_env.display.pictures.scene")

RICHEST = Rules(card_values=[100] * 52, peek_bottom=True)
LONGEST = Captions("W" * 300, ["撿紅點\0" + "W" * 300] * 4, [-5_500_000] * 4)


def assert_tidy(game):
    """Every visible card is drawn, inside the picture, clear of the rest and of a plate's edge."""
    pieces = list(scene.pieces(game, None, LONGEST))
    plates = [piece.rect for piece in pieces if piece.is_plate]
    rects = [piece.rect for piece in pieces if not piece.is_plate]
    for piece in pieces:
        assert pygame.Rect(0, 0, scene.WIDTH, scene.HEIGHT).contains(piece.rect)
    for index, rect in enumerate(rects):
        assert rect.collidelistall(rects) == [index]
        assert all(plates[under].contains(rect) for under in rect.collidelistall(plates))
    cards = [rect for rect in rects if rect.size in (scene.LARGE, scene.MEDIUM, scene.SMALL)]
    chips = [rect for rect in rects if rect.size == scene.CHIP]
    held = sum(int(cards).bit_count() for cards in (*game["hands"], game["layout"]))
    assert len(cards) >= held
    assert len(chips) >= sum(int(pile).bit_count() for pile in game["piles"])
    assert all(rect.collidelist(plates) >= 0 for rect in chips)


@pytest.mark.parametrize("num_players", [2, 3, 4])
def test_nothing_overlaps_or_is_cut_off(tmp_path, num_players):
    def positions(rules, script):
        return scripted_record(tmp_path, num_players, rules, script).positions()

    standard = positions(None, scripted.FULLEST_STANDARD)
    optional = positions("optional_capture", scripted.FULLEST_OPTIONAL)
    hoard = positions(RICHEST, scripted.one_seat_takes_all(num_players, num_players - 1))
    assert np.bitwise_count(standard["layout"]).max() == 23
    assert np.bitwise_count(optional["layout"]).max() == 47
    assert np.bitwise_count(hoard["piles"]).max() == 4 + 96 // num_players
    choices = random_record(tmp_path, num_players, "optional_capture").decisions()[0]
    for games in (standard, optional, hoard, positions(RICHEST, scripted.SWEEP)[:3], choices):
        for game in games:
            assert_tidy(game)


def frame(deal, viewer, rules="peek_bottom"):
    env = ten_chinese_env.env(3, rules, render_mode="rgb_array", viewer=viewer)
    env.reset(options={"deal": deal})
    return env.render()


def test_a_seat_is_shown_only_what_it_knows(tmp_path):
    deal = random_record(tmp_path, 3).deal
    first, second, third = deal["hands"]
    swapped = deal | {"hands": [first, third, second]}
    reversed_stock = deal | {"stock": deal["stock"][::-1]}
    seen = frame(deal, "player_0")
    assert (seen.shape, seen.dtype) == ((688, 1024, 3), np.uint8)
    assert (seen == frame(swapped, "player_0")).all()
    assert (seen == frame(reversed_stock, "player_0")).all()
    assert (frame(deal, None) != frame(swapped, None)).any()
    assert (frame(deal, "player_2") != frame(reversed_stock, "player_2")).any()
    assert (frame(deal, None, None) == frame(reversed_stock, None, None)).all()


def test_all_cards_look_different():
    from ten_chinese_env.display.pictures import sprites

    for draw in (
        lambda card: sprites.face(card, scene.SMALL),
        lambda card: sprites.chip(card, scene.CHIP, True),
    ):
        assert len({pygame.image.tobytes(draw(card), "RGBA") for card in range(52)}) == 52


def test_the_view_follows_its_agent_through_a_match():
    env = ten_chinese_env.env(match=Match(2), capture="best", render_mode="ansi", viewer="player_0")
    env.reset(seed=0)
    play_randomly(env, steps=24)
    text = env.render()
    assert text.startswith("Deal 2 of 2 in a match on points")
    assert f"hand: 12 hidden   (player_1, match {env.standings['player_1']:g})" in text
    assert text.count("hidden") == 1


def test_the_window_shows_each_step_and_copies_draw_alike():
    env = ten_chinese_env.env(match=Match(2), render_mode="human")
    env.reset(seed=0)
    play_randomly(env, steps=3)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        twin.render_mode = "rgb_array"
        assert (twin.render() == shown).all()
    env.close()
    assert pygame.display.get_surface() is None
    pygame.quit()
    env.reset()
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    with pytest.raises(KeyboardInterrupt):
        env.render()


def test_a_resampled_position_is_drawn():
    env = ten_chinese_env.env()
    env.reset(seed=0)
    play_randomly(env, steps=9)
    assert_tidy(ten_chinese_env.resample(env.last()[0], seed=0)._games[0])


def test_only_pictures_need_pygame():
    script = """
import sys
from pathlib import Path
sys.modules["pygame"] = None
import pytest, ten_chinese_env
env = ten_chinese_env.env(render_mode="rgb_array")
env.reset()
for draw in (env.render, lambda: ten_chinese_env.env(render_mode="human")):
    with pytest.raises(ImportError, match=r'pip install "\\.\\[render\\]"'):
        draw()
env.render_mode = "ansi"
assert "Layout" in env.render()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_animation_replaces_only_an_earlier_one(tmp_path):
    image = pytest.importorskip("PIL.Image")
    from ten_chinese_env.display.pictures.animation import save_gif

    record = list(read_records(Path(__file__).parents[1] / "data" / "records_v1.jsonl"))[2]
    ours, theirs = tmp_path / "game.gif", tmp_path / "cat.gif"
    image.new("RGB", (40, 30)).save(theirs)
    before = theirs.read_bytes()
    with pytest.raises(ValueError, match="no animation of a game"):
        save_gif(record, theirs, None, 0.5)
    assert theirs.read_bytes() == before
    for pace in (0.5, 0.2):
        save_gif(record, ours, None, pace)
    with image.open(ours) as gif:
        assert gif.info["duration"] == 200

"""Driving the page, for the tests in a browser."""

import random
import re

import numpy as np

from ten_chinese_env import CARD_NAMES, parse_cards
from ten_chinese_env.core.arrays import deal_decks
from ten_chinese_env.table import Table
from tests.env.scenarios import deal_with
from training.advice.opinion import legal_moves

DESKTOP, PHONE = {"width": 1280, "height": 760}, {"width": 360, "height": 740}


def expect(locator):
    from playwright import sync_api

    return sync_api.expect(locator)


def settled(page):
    page.wait_for_selector('#table[aria-busy="false"]')
    return page


def cards(page, selector):
    return page.locator(selector).evaluate_all("nodes => nodes.map(node => node.dataset.card)")


def where(page):
    """What the page's address says of the screen."""
    return dict(re.findall(r"(\w+)=([\w-]+)", page.evaluate("location.hash")))


def refused(page, status):
    """The browser logs each refusal as an error. Take out those that a test expects."""
    expect(page.locator("#error")).to_be_visible()
    page.problems[:] = [line for line in page.problems if f"status of {status}" not in line]
    return page.inner_text("#error")


def open_record(page, path, lines=None):
    if lines is not None:
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    before = where(page)["game"]
    page.set_input_files("#file", path)
    page.wait_for_function("game => !location.hash.includes(game)", arg=before)
    return settled(page)


def dealing(**cards):
    """A `Lobby._deal` with these `hands`, `layout` and `stock` for two players."""

    def deal(lobby, games):
        games["deck"] = Table().parse_deal(deal_with(random.Random(0), **cards))
        deal_decks(games)

    return deal


def skip_to(page, turn=24):
    """Play the first legal move, without the page, until a turn or the end; then reload."""
    sitting = page.sitting()
    while not sitting.deal_is_over and sitting.games["turn"][0] < turn:
        sitting.move(next(iter(legal_moves(sitting.games[0]))))
    page.reload()
    settled(page)
    return sitting


def new_game(page, **choices):
    before = page.url
    page.click("#new")
    for name, value in choices.items():
        typed = name in ("deals", "target", "cap")
        (page.fill if typed else page.select_option)(f"#choose-{name}", str(value))
    page.click("#deal")
    page.wait_for_url(lambda address: address != before)
    return settled(page).sitting()


def deal_a_choice(lobby, games):
    """Four eights lie open, and until the last turns only seat 1 has twos to take them with."""
    eights, twos = parse_cards("8C 8D 8H 8S"), parse_cards("2C 2S 2D 2H")
    deck = [card for card in np.random.default_rng(0).permutation(52) if card not in eights + twos]
    hand_size = 24 // int(games["players"][0])
    deck[hand_size:hand_size] = twos[:2]
    games["deck"] = deck[:24] + eights + deck[24:] + twos[2:]
    deal_decks(games)


def play_on(page, sitting):
    """Click to the end of the deal, seeking capture choices; return how many there were."""
    choices = 0
    while not sitting.deal_is_over:
        moves = {CARD_NAMES[card]: lit for card, (_, lit) in legal_moves(sitting.games[0]).items()}
        assert set(cards(page, "button.card")) == set(moves)
        assert set(cards(page, "#layout :is(.in-reach, .aimed-at)")) == set().union(*moves.values())
        card, choosing = max(moves, key=lambda name: len(moves[name])), cards(page, "#spot .card")
        page.click(f"#pick-{card}")
        settled(page)
        if choosing:
            choices += 1
            assert {card, *choosing} <= set(cards(page, "#own .pile .chip"))
    return choices

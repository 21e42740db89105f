import contextlib
import functools
import os
import shutil
import threading

import pytest

from tests.training.play.pages import DESKTOP, settled, where
from training.play.lobby import Lobby

# Neither browser may call its makers.
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
}
PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}


@pytest.fixture
def serve():
    """serve(lobby) starts a table on loopback, and returns its address; `.stop()` ends it."""
    pytest.importorskip("fastapi", reason="the table needs the play extra")
    from training.play.server import Server

    with contextlib.ExitStack() as stack:

        def start(lobby):
            server = Server(lobby, port=0)
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            return server.address

        start.stop = stack.close
        yield start


def without(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"browser tests need {what}")


@pytest.fixture(scope="module")
def browser():
    """browser("chromium") or browser("firefox") starts the one on PATH, once."""
    try:
        import fastapi  # noqa: F401
        from playwright.sync_api import expect, sync_playwright
    except ImportError as error:
        without(error.name)
    expect.set_options(timeout=60_000)

    @functools.cache
    def launch(engine):
        if not (path := next(filter(None, map(shutil.which, PROGRAMS[engine])), None)):
            without(f"{engine} on PATH")
        if engine == "chromium":
            return playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        # This channel drives an ordinary Firefox, by WebDriver BiDi.
        return playwright.firefox.launch(
            channel="moz-firefox", executable_path=path, firefox_user_prefs=FIREFOX_PREFERENCES
        )

    with sync_playwright() as playwright:
        yield launch


@pytest.fixture
def visit(browser, serve):
    """visit(...) opens a table. The test fails on a console error or a request to another site."""
    problems, contexts = [], []

    def open_page(
        viewport=DESKTOP, locale="en-US", pace="0", engine="chromium", agents=("greedy",), **options
    ):
        lobby = Lobby(agents, **{"seed": 1, "seat": 0} | options)
        address = serve(lobby)
        contexts.append(browser(engine).new_context(viewport=viewport, locale=locale))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(address) or problems.append(sent.url))
        page.goto(address)
        page.select_option("#pace", pace)
        page.sitting = lambda: lobby.opened(where(page)["game"]).game
        page.address, page.lobby, page.problems = address, lobby, problems
        return settled(page)

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []

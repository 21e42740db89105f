"""The render modes that the environments share. Only drawing a picture imports pygame."""

import time
import warnings
from types import ModuleType
from typing import Any

from ten_chinese_env.core.state import Game
from ten_chinese_env.display.text import NO_CAPTIONS, Captions, render_text
from ten_chinese_env.support import checks

RENDER_MODES = ("ansi", "human", "rgb_array")
RENDER_FPS = 2


def pictures(module: str) -> ModuleType:
    """A module of `pictures/`, or an error that says how to install the extra."""
    return checks.require(f"ten_chinese_env.display.pictures.{module}", "render")


class Renderer:
    """Shows games in one mode. It holds nothing of pygame's, so it can be copied and pickled."""

    def __init__(self, mode: str | None, fps: float = RENDER_FPS) -> None:
        self.mode = checks.one_of("render_mode", mode, (None, *RENDER_MODES))
        self.fps = fps
        self._shown_at: float | None = None
        if mode == "human":
            pictures("window")

    def render(
        self, game: Game, viewer: int | None = None, captions: Captions = NO_CAPTIONS
    ) -> Any:
        """Text, uint8 [height, width, 3] or a window: seat `viewer`'s view, or all hands open."""
        if self.mode is None:
            warnings.warn("render() draws nothing without a render_mode", stacklevel=3)
            return None
        if viewer is not None:
            viewer = checks.whole_number("viewer", viewer, 0, int(game["players"]) - 1)
        if self.mode == "ansi":
            return render_text(game, viewer, captions)
        frame = pictures("scene").draw(game, viewer, captions)
        if self.mode == "rgb_array":
            return frame
        wait = 0.0 if self._shown_at is None else self._shown_at - time.time() + 1 / self.fps
        pictures("window").show(frame, after=min(wait, 1 / self.fps))
        self._shown_at = time.time()
        return None

    def close(self) -> None:
        if self._shown_at is not None:
            self._shown_at = None
            pictures("window").close()

"""The window of the "human" render mode. A process has one, which its environments share."""

import os
import time
import warnings

import numpy as np
import pygame
from numpy.typing import NDArray

_UNSEEN_DRIVERS = ("dummy", "offscreen")


def show(frame: NDArray[np.uint8], after: float) -> None:
    """Show a frame `after` seconds. Closing the window raises KeyboardInterrupt, as Ctrl-C does."""
    size = (frame.shape[1], frame.shape[0])
    screen = pygame.display.get_surface() or _open(size)
    watched = pygame.display.get_driver() not in _UNSEEN_DRIVERS
    due = time.monotonic() + after * watched
    while not pygame.event.get(pygame.QUIT):
        if (left := due - time.monotonic()) <= 0:
            pygame.event.clear()
            screen.blit(pygame.image.frombuffer(frame.tobytes(), size, "RGB"))
            pygame.display.flip()
            return
        time.sleep(min(left, 0.02))
    close()
    raise KeyboardInterrupt("the window was closed")


def close() -> None:
    pygame.display.quit()


def _open(size: tuple[int, int]) -> pygame.Surface:
    advice = "use render_mode='ansi' or 'rgb_array'"
    try:
        pygame.display.init()
        screen = pygame.display.set_mode(size)
    except pygame.error as error:
        raise RuntimeError(f"cannot open a window ({error}); {advice}") from error
    pygame.display.set_caption("Chinese Ten")
    if pygame.display.get_driver() in _UNSEEN_DRIVERS and "SDL_VIDEODRIVER" not in os.environ:
        warnings.warn(f"there is no display, so the window cannot be seen; {advice}", stacklevel=2)
    return screen

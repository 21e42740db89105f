"""The table as a picture. These modules need the `render` extra."""

import os

# pygame would greet on stdout, which may be holding JSON.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

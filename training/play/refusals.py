"""Errors that carry a code, so that the page can say them in the player's language."""

import contextlib
from collections.abc import Iterator
from typing import Any

# Each code, with its HTTP status. static/js/words-*.js have a sentence for each.
STATUS = {
    "closed": 404,
    "moved_on": 409,
    "other_site": 403,
    "malformed": 422,
    "bad_deck": 422,
    "bad_capture": 422,
    "bad_match": 422,
    "not_legal": 422,
    "not_finished": 422,
    "no_games": 422,
    "bad_line": 422,
    "cannot_load": 500,
    "opponent_failed": 500,
    "adviser_failed": 500,
    "storage": 500,
}


class Refusal(ValueError):
    """A request that cannot be met. `facts` fill in the page's sentence for the code."""

    def __init__(self, code: str, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.code, self.status, self.facts = code, STATUS[code], facts

    def to_dict(self) -> dict[str, Any]:
        return {"detail": str(self), "code": self.code, **self.facts}


@contextlib.contextmanager
def refusing(code: str, errors: type[Exception] = ValueError, **facts: Any) -> Iterator[None]:
    """Give a code to the errors that have none."""
    try:
        yield
    except Refusal:
        raise
    except errors as error:
        raise Refusal(code, str(error), **facts) from error

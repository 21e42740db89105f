"""What the checks of settings share: their limits, and pydantic's errors in one line."""

import pydantic

MAX_GROUP_NAME = 60  # characters
BUDGETS = ("deals", "seconds", "decisions")  # the settings of which a run takes one


def first_problem(error: pydantic.ValidationError) -> str:
    """One line of a validation error: the field, and what is wrong with it."""
    problem = error.errors()[0]
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    where = ".".join(part for part in problem["loc"] if isinstance(part, str))
    given = "" if problem["type"] == "missing" else f", not {problem['input']!r:.40}"
    return f"{where}: {problem['msg'][0].lower()}{problem['msg'][1:]}{given}"

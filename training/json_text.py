"""Results as JSON that any parser reads: null where a figure does not exist, never NaN."""

import json
from typing import Any


def json_text(value: Any) -> str:
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2)

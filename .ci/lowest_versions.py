"""Print the lowest versions that pyproject.toml allows, as pip requirements.

Usage: python .ci/lowest_versions.py [EXTRA ...]. torch is left out, as it is installed first.
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
requirements = project["dependencies"]
for extra in sys.argv[1:]:
    requirements += project["optional-dependencies"][extra]

for requirement in requirements:
    floor = re.fullmatch(r"([\w.\[\]-]+)>=([\d.]+)", requirement)
    if floor is None:
        sys.exit(f"{requirement!r} in pyproject.toml must have the form name>=version")
    if floor[1] != "torch":
        print(f"{floor[1]}=={floor[2]}")

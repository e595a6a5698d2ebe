"""Run the examples of the manual's illustrated page, which write its figures. `make figures` does this."""

import contextlib
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent

if __name__ == "__main__":
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "true-posterior.md").read_text(), re.DOTALL)
    with contextlib.chdir(DOCS / "figures"):
        exec("\n".join(blocks), {"__name__": "example"})

"""What to write in place of lme4's `(1 | site)`.

A formula is one term with one name, and a random effect needs a name of its own for its rows and its prior. So a bar
is refused, with the lines that say the same.
"""

import json
import keyword
import re
from collections.abc import Iterator

from pgmdep.support.errors import ModelError


def check_no_bars(formula: str) -> None:
    """Refuse a right-hand side with a random effect among its summands."""
    plain = []
    effects = []
    for summand in _split(formula, "+"):
        added, *removed = _split(summand, "-")
        is_bracketed = added.startswith("(") and added.endswith(")")
        sides = [side for side in _split(added[1:-1], "|") if side] if is_bracketed else []
        if len(sides) == 2:
            effects += [(columns, _varying(sides[0])) for columns in _groups(sides[1])]
            plain += [f"-{part}" for part in removed]
        else:
            plain.append(summand)
    if not effects:
        return
    fixed = " + ".join(plain).replace("+ -", "- ") or "1"
    lines = [f"field = pg.Linear({_quoted(fixed)})", *_declarations(effects)]
    has_several = any(varying.startswith("1 +") for _, varying in effects)
    caveat = " Intercepts and slopes are then independent, as with lme4's ||." if has_several else ""
    raise ModelError(
        f"The formula {formula!r} has random effects, which are terms of their own. In a model class, beside its "
        f"label and beta = pg.Coupling(), write: {'; '.join(lines)}. Fit it with pg.nuts, or on the command line "
        f"with --model file.py:Class.{caveat}"
    )


def _split(text: str, operator: str) -> list[str]:
    """Cut at an operator, wherever it is outside brackets and quoted names."""
    parts = [""]
    depth = 0
    for token in re.findall(r"`[^`]*`|.", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == operator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _varying(left: str) -> str:
    """The left of a bar, with any intercept that it implies spelled out."""
    states_intercept = {"0", "1"}.intersection(_split(left, "+")) or re.search(r"-\s*1\b", left)
    return left if states_intercept else f"1 + {left}"


def _groups(right: str) -> Iterator[list[str]]:
    """The columns of each grouping. `a/b` is `a` and `a:b`."""
    columns: list[str] = []
    for nested in _split(right, "/"):
        columns = [*columns, *(name.strip("`") for name in _split(nested, ":"))]
        yield columns


def _declarations(effects: list[tuple[list[str], str]]) -> Iterator[str]:
    taken = {"field", "beta", "label", "classes", "coding", "terms", "chain", "draw", "node"}
    for columns, varying in effects:
        name = re.sub(r"\W+|^(?=\d)", "_", "_".join(columns))
        while name in taken or keyword.iskeyword(name):
            name += "_effect" if varying == "1" else "_slope"
        taken.add(name)
        group = _quoted(columns if len(columns) > 1 else columns[0])
        formula = "" if varying == "1" else f", {_quoted(varying)}"
        yield f"{name} = pg.Random({group}{formula})"


def _quoted(value: str | list[str]) -> str:
    """As Python source, in the double quotes that the manual uses."""
    return json.dumps(value, ensure_ascii=False)

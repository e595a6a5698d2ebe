"""The base of reports that are data frames."""

import html
from typing import Any, ClassVar

import pandas as pd


class Table(pd.DataFrame):
    """A data frame that prints briefly, with a `remark` below it. What is derived from it is a plain frame."""

    _metadata: ClassVar[list[str]] = ["remark"]
    remark = ""

    def _render(self, method: str) -> Any:
        shown = getattr(self.dropna(axis=1, how="all"), method)
        return shown(
            float_format=lambda x: f"{x:,.0f}" if abs(x) >= 1e4 else f"{x:.4g}", max_rows=60, na_rep=""
        )

    def __repr__(self) -> str:
        return f"{self._render('to_string')}\n{self.remark}".rstrip()

    def _repr_html_(self) -> str:
        return f"{self._render('to_html')}<p>{html.escape(self.remark)}</p>"

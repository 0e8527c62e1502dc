"""The report's page: totals by group, with each group's last months as charts."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from starlette.responses import Response

from fundus_db import tallies
from fundusd.store.report import percent, with_shares
from fundusd.web.visit import Page, Visit

_GROUPS = "camera", "operator", "sender"
_MONTHS = 12


def report(visit: Visit) -> Response:
    """Each camera, photographer or sender, the one with most to mend first."""
    by, database = visit.request.query_params.get("by", "camera"), visit.site.database
    if by not in _GROUPS:
        return visit.sorry(f"Choose from: {', '.join(_GROUPS)}.", 400)
    behind = tallies.count_due(database)
    today = datetime.now().astimezone()
    last = 12 * today.year + today.month
    months = [f"{n // 12}-{n % 12 + 1:02}" for n in range(last - _MONTHS, last)]
    history = defaultdict[str, dict[str, Any]](dict)
    for total in tallies.totals(database, by, "month"):
        if total["month"] in months and total["photographs"]:
            history[total[by]][total["month"]] = with_shares(total)
    rows = [*map(with_shares, tallies.totals(database, by))]
    rows.sort(key=lambda row: -(row["unclear"] or 0) - (row["badly_positioned"] or 0))
    # All charts of one share have one scale, so that they can be compared.
    points = [point for of_group in history.values() for point in of_group.values()]
    tops = {name: max([0.1, *(point[name] for point in points)]) for name in tallies.SHARES}
    return visit.page(
        "report",
        (),
        by=by,
        groups=_GROUPS,
        rows=rows,
        history=history,
        months=months,
        tops=tops,
        behind=behind,
        percent=percent,
    )


ROUTES: list[tuple[str, str, Page]] = [("GET", "/report", report)]

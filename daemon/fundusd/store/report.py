"""The totals as shares, for `fundusd report` and its page."""

from typing import Any

from fundus_db.tallies import SHARES


def with_shares(total: dict[str, Any]) -> dict[str, Any]:
    """Turn each count of a group but `photographs` into a share of those, from 0 to 1."""
    whole = total["photographs"]
    return total | {name: round(total[name] / whole, 4) if whole else None for name in SHARES}


def percent(share: float | None) -> str:
    """Format a share for a person."""
    return "" if share is None else f"{100 * share:.1f} %"

"""The states by which jobs are chosen, each defined once for SQL and for a job in hand."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Text, literal_column

from fundus_db.tables import Concern, Damage, Delivery, DeliveryState, Job, JobState


def constant(word: str) -> ColumnElement[str]:
    """One of the project's own words as part of a statement's text, in place of a parameter.

    Only then can the database tell that a partial index applies, and keep its plan.
    """
    return literal_column(f"'{word}'", Text)


class Rule(NamedTuple):
    """A job is in `state` if this column of it, or of any of its deliveries, has this value."""

    state: str
    table: type[Job] | type[Delivery]
    column: str
    value: str | bool | None
    """None stands for any value but null."""

    def sql(self, rows: Any = None) -> ColumnElement[bool]:
        """The rule as a condition on its table, or on an alias of it."""
        column: ColumnElement[Any] = getattr(rows or self.table, self.column)
        if isinstance(self.value, str):
            return column == constant(self.value)
        return column.is_not(None) if self.value is None else column.is_(_TRUE)

    def holds(self, job: Job) -> bool:
        """Whether the rule holds for a job that was loaded with its deliveries."""
        values = (
            getattr(row, self.column) for row in ([job] if self.table is Job else job.deliveries)
        )
        return any(v is not None if self.value is None else v == self.value for v in values)


_TRUE = literal_column("TRUE", Text)
RULES = (
    *(Rule(state.value, Job, "state", state) for state in JobState),
    *(Rule(concern.value, Job, "concern", concern) for concern in Concern),
    Rule(Concern.CORRECTED.value, Job, "same_pixels_as", None),
    Rule("ungradable", Job, "verdict", "ungradable"),
    Rule("unrouted", Job, "unrouted", True),
    Rule("damaged", Job, "damage", Damage.FOUND),
    *(Rule(state.value, Delivery, "state", state) for state in DeliveryState),
    Rule("withdraw", Delivery, "withdraw", True),
    Rule("uncommitted", Delivery, "commitment", None),
)
STATES = tuple(dict.fromkeys(rule.state for rule in RULES))
"""What a selection may name."""
NEED_A_PERSON = frozenset(
    {"failed", "damaged", "refused", "held", "withdraw", "unrouted", *map(str, Concern)}
)
"""The states that put a job on the list for a person."""


def rules_for(*states: str) -> list[Rule]:
    """The rules of which any one puts a job in one of these states."""
    return [rule for rule in RULES if rule.state in states]


def states_of(job: Job) -> set[str]:
    """The states of a job that was loaded with its deliveries."""
    return {rule.state for rule in RULES if rule.holds(job)}

"""Transactions, and the plans of the statements that must not slow down as the queue grows."""

from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import event, insert, text
from tests.fundus_db.test_queue import add, done

from fundus_db import deliveries, duplicates, history, jobs, queries
from fundus_db.database import Database, DatabaseError
from fundus_db.queries import Selection
from fundus_db.states import STATES
from fundus_db.tables import Result

WORDS = st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"]))
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers()
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)
RECORD = insert(Result).values(token="", replay=0, made_at=0, objects={}).returning(Result.id)


def plans(database, work):
    """SQLite's plan for each statement that `work` runs, in one text."""
    found = []

    def explain(connection, cursor, statement, parameters, context, many):
        if statement.lstrip().startswith(("SELECT", "UPDATE", "WITH")) and not many:
            rows = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            found.extend(row[3] for row in rows)

    event.listen(database._engine, "before_cursor_execute", explain)
    work()
    event.remove(database._engine, "before_cursor_execute", explain)
    return "\n".join(found)


def test_the_steps_of_every_photograph_search_the_indexes_meant_for_them(tmp_path):
    database = Database(tmp_path / "queue")

    def work():
        add(database, 1)
        job = jobs.claim(database)
        duplicates.others_with_uid(database, "1", 1)
        jobs.finish(database, 1, job.token, done("x", pixels="p"))
        deliveries.claim(database, "pacs", 9)
        deliveries.expire_commitments(database, "pacs", 9)
        deliveries.trouble_at(database, "pacs")
        list(history.commands_to_log(database))

    plan = plans(database, work)
    for index in ("jobs_unseen", "jobs_by_pixels", "deliveries_failing", "commands_to_log"):
        assert index in plan, plan
    scans = [line for line in plan.splitlines() if line.startswith(("SCAN jobs", "SCAN deliv"))]
    assert scans == [], plan


@pytest.mark.parametrize("state", STATES)
def test_a_list_is_read_from_an_index_and_never_sorted(tmp_path, state):
    database = Database(tmp_path / "queue")
    for more in ({}, {"senders": ("A",)}, {"since": 1, "before": 2}):
        chosen = Selection(states=(state,), **more)
        plan = plans(database, lambda: list(queries.find(database, chosen, 9)))  # noqa: B023
        assert "SCAN jobs" not in plan and "jobs_by_time" not in plan, plan
        assert state == "uncommitted" or "FOR ORDER BY" not in plan, plan
    for index, more in {"jobs_by_study": "studies", "jobs_by_patient": "patients"}.items():
        chosen = Selection(states=(state,), **{more: ("1",)})
        assert index in plans(database, lambda: list(queries.find(database, chosen)))  # noqa: B023


def test_json_comes_back_as_it_was_stored(database):
    job = add(database, 1)

    @given(JSON)
    def check(value):
        with database.write() as tx:
            made = tx.run(RECORD, job_id=job.id, analysis={"value": value}).one()
            assert tx.rows.get_one(Result, made.id).analysis == {"value": value}

    check()


def test_a_restart_of_postgresql_fails_one_step_and_commits_stay_durable(postgres):
    database = Database(postgres.new_database())
    add(database, 1)
    with ExitStack() as three_connections:
        for _ in range(3):
            three_connections.enter_context(database.read())
    postgres.crash()
    postgres.start()
    with pytest.raises(DatabaseError):
        jobs.claim(database)
    assert jobs.claim(database).digest == "1"
    with database.read() as tx:
        assert tx.run(text("SHOW synchronous_commit")).scalar() == "on"
    database.close()

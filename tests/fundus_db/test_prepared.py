"""The quick way to run a statement does what SQLAlchemy's own does."""

from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import bindparam, insert, select, text
from tests.fundus_db.test_queue import add, done

from fundus_db import jobs
from fundus_db.database import Database, DatabaseError
from fundus_db.tables import Job, Result

WORDS = st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"]))
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers()
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)
ONE_JOB = select(Job.__table__).where(Job.id == bindparam("job"))
RECORD = insert(Result).values(token="", replay=0, made_at=0, objects={}).returning(Result.id)


def test_rows_and_defaults_are_sqlalchemys(database):
    job = add(database, 1, patient_name=(name := "O'Brien^%(x)s ?"))
    jobs.finish(database, job.id, jobs.claim(database).token, done("token"))
    with database.read() as tx:
        quick, usual = tx.first(ONE_JOB, job=job.id), tx.run(ONE_JOB, job=job.id).one()
        assert tx.first(ONE_JOB, job=job.id + 1) is None
    assert repr(quick._asdict()) == repr({str(k): v for k, v in usual._asdict().items()})
    assert (quick.state, quick.send, quick.patient_name) == ("done", True, name)


def test_json_comes_back_as_it_was_stored(database):
    job = add(database, 1)

    @given(JSON)
    def check(value):
        with database.write() as tx:
            made = tx.first(RECORD, job_id=job.id, analysis={"value": value})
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

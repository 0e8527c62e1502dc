"""The queue as a state machine, against a plain model of what must hold."""

from concurrent.futures import ThreadPoolExecutor

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import update

from fundus_db import actions, deliveries, jobs, queries, studies
from fundus_db.deliveries import Parcel
from fundus_db.jobs import Lineage, Outcome
from fundus_db.queries import Selection
from fundus_db.tables import LIVE, Delivery, DeliveryState, Job, JobState


def add(database, number, uid=None, sender="CAMERA", **more):
    job = jobs.NewJob(
        file=f"photographs/{number}",
        digest=str(number),
        size=1,
        sender=sender,
        sop_instance_uid=uid or str(number),
        study_instance_uid="1.2",
        identity="",
        **more,
    )
    return jobs.add(database, job, [], lambda _: True)


def done(token, corrects=None):
    report = Parcel("pacs", "report", token, token)
    lineage = Lineage(b"picture", corrects=corrects)
    return Outcome(
        JobState.DONE, None, lineage, "ok", {"by": token}, {"report": {"file": token}}, [report]
    )


def move_clock(database, seconds):
    with database.write() as tx:
        tx.run(update(Job).values(lease_until=Job.lease_until - seconds))
        tx.run(update(Delivery).values(due_at=Delivery.due_at - seconds))


class Queue(RuleBasedStateMachine):
    claims, batches = Bundle("claims"), Bundle("batches")

    def __init__(self, database):
        super().__init__()
        self.database = database
        self.results, self.holder, self.sent, self.pruned = {}, {}, set(), set()

    def jobs(self):
        return list(queries.find(self.database, Selection()))

    @rule(uid=st.sampled_from(["a", "b", None]))
    def receive_twice(self, uid):
        job = add(self.database, len(self.results), uid)
        assert add(self.database, len(self.results), uid).id == job.id
        self.results[job.id] = []

    @rule(target=claims)
    def claim(self):
        job = jobs.claim(self.database)
        everything = self.jobs()
        self.holder = {j.id: j.token for j in everything if j.state == "running"}
        if job is None:
            assert self.holder or not any(j.state == "queued" for j in everything)
            return multiple()
        unseen = [j for j in everything if j.state in ("queued", "running") and not j.fingerprint]
        assert not any(j.id < job.id and j.sop_instance_uid == job.sop_instance_uid for j in unseen)
        return job

    @rule(job=claims)
    def finish(self, job):
        held = self.holder.get(job.id) == job.token
        recorded = jobs.finish(self.database, job.id, job.token, done(job.token))
        assert recorded == (held or job.token in self.results[job.id])
        if held:
            del self.holder[job.id]
            self.results[job.id].append(job.token)

    @rule(job=claims, crash=st.sampled_from([None, "crashed"]))
    def release(self, job, crash):
        released = jobs.release(self.database, job.id, job.token, crash)
        assert bool(released) == (self.holder.get(job.id) == job.token)
        if released:
            del self.holder[job.id]
            assert released.crashes == job.crashes + bool(crash)
            assert released.state == ("failed" if released.crashes >= 3 else "queued")

    @rule(seconds=st.sampled_from([11, 9999, -9999]))
    def clock_moves(self, seconds):
        move_clock(self.database, seconds)

    @rule(target=batches)
    def take_deliveries(self):
        return multiple(*deliveries.claim(self.database, "pacs", 2))

    @rule(delivery=batches, state=st.sampled_from(DeliveryState))
    def send(self, delivery, state):
        if not deliveries.offer(self.database, delivery):
            deliveries.settle(self.database, delivery, DeliveryState.SENT)
        elif state == "pending":
            deliveries.postpone(self.database, [delivery], "down")
        else:
            deliveries.settle(self.database, delivery, state)
            self.sent |= {delivery.file} if state == "sent" else set()

    @rule(pick=st.integers(0, 9), action=st.sampled_from(["replay", "retry", "dismiss", "prune"]))
    def operator_acts(self, pick, action):
        if not (everything := self.jobs()):
            return
        job = everything[pick % len(everything)]
        if action == "replay":
            actions.replay(self.database, job.id, None, None, send=True)
        elif action != "prune":
            getattr(actions, action)(self.database, job.id)
        elif actions.prune(self.database, job.id, ()):
            assert self.results[job.id] and self.sent >= set(self.results[job.id])
            self.pruned.add(job.id)
            self.results[job.id] = []

    @invariant()
    def nothing_is_lost_doubled_or_falsely_sent(self):
        everything = self.jobs()
        assert {job.id for job in everything} == set(self.results) - self.pruned
        for job in everything:
            assert [d.file for d in job.deliveries] == self.results[job.id]
            assert all((d.state == "sent") == (d.file in self.sent) for d in job.deliveries)
            assert job.token == self.holder.get(job.id)

    def teardown(self):
        move_clock(self.database, 10**7)
        while job := jobs.claim(self.database):
            jobs.finish(self.database, job.id, job.token, done(job.token))
        while batch := deliveries.claim(self.database, "pacs", 99):
            for delivery in batch:
                deliveries.settle(self.database, delivery, DeliveryState.SENT)
        assert not list(
            queries.find(self.database, Selection(states=("queued", "running", "pending")))
        )
        self.database.close()


def test_no_order_of_steps_loses_or_doubles_anything(new_database):
    steps = settings(max_examples=20, stateful_step_count=50)
    run_state_machine_as_test(lambda: Queue(new_database()), settings=steps)


def test_many_at_once_make_one_job_of_each_file_and_one_result_of_each_job(database):
    def receive_and_work(_):
        for number in range(25):
            add(database, number)
            if job := jobs.claim(database):
                assert jobs.finish(database, job.id, job.token, done(job.token))
        return [
            d.id for batch in iter(lambda: deliveries.claim(database, "pacs", 3), []) for d in batch
        ]

    with ThreadPoolExecutor(6) as pool:
        claimed = [one for batch in pool.map(receive_and_work, range(6)) for one in batch]
    results = [result.job.sop_instance_uid for result in queries.results_after(database, 0, 0)]
    assert sorted(results, key=int) == [*map(str, range(25))]
    assert len(claimed) == len(set(claimed)) == 25


def test_what_is_not_committed_is_sent_again_and_is_never_pruned(database):
    for number in range(3):
        add(database, number)
        jobs.finish(database, number + 1, jobs.claim(database).token, done(f"object{number}"))
    for delivery in deliveries.claim(database, "pacs", 3):
        deliveries.settle(database, delivery, DeliveryState.SENT, commitment=("2.25.7", 60))
    assert deliveries.record_commitment(database, "2.25.8", {"object0": None}) == []
    assert actions.prune(database, 1, ()) == []
    deliveries.record_commitment(database, "2.25.7", {"object0": None, "object1": "failed"})
    assert deliveries.expire_commitments(database, "pacs", 60) == []
    move_clock(database, 61)
    assert [d.file for d in deliveries.expire_commitments(database, "pacs", 60)] == ["object2"]
    move_clock(database, 61)
    assert [d.file for d in deliveries.claim(database, "pacs", 3)] == ["object1", "object2"]
    assert actions.prune(database, 1, ()) == ["photographs/0", "object0"]


def test_a_name_is_found_by_its_start_however_it_is_typed(database):
    for number, name in enumerate(["Müller^Jörg", "Mullins^Ann", "Amuller"]):
        add(database, number, patient_name=name, patient_id=f"P{number}")
    typed = {"mull": [1, 2], "MULLER, jo": [1], "P2": [3], "%": [], "1.2": [1, 2, 3]}
    assert {words: sorted(studies.search(database, words, 9)) for words in typed} == typed


def test_a_live_photograph_goes_before_a_replay_and_so_do_its_deliveries(database):
    old = add(database, 1)
    jobs.finish(database, old.id, jobs.claim(database).token, Outcome(JobState.SKIPPED))
    actions.replay(database, old.id, None, None, send=True)
    new = add(database, 2)
    first, second = jobs.claim(database), jobs.claim(database)
    assert (first.id, first.priority, second.id) == (new.id, LIVE, old.id)
    for job in (second, first):
        jobs.finish(database, job.id, job.token, done(job.token))
    assert deliveries.claim(database, "pacs", 1)[0].job_id == new.id


def test_a_renewed_lease_holds_and_a_lapsed_one_passes_on_whichever_way_the_clock_moved(database):
    add(database, 1)
    first = jobs.claim(database)
    for _ in range(3):
        move_clock(database, 8)
        jobs.renew(database, [first.token])
        assert jobs.claim(database) is None
    for seconds in (11, -3600):
        move_clock(database, seconds)
        last = jobs.claim(database)
        assert (last.id, last.crashes) == (first.id, 0)
    assert not jobs.finish(database, first.id, first.token, done("late"))
    assert jobs.finish(database, last.id, last.token, done("in time"))


def test_a_delivery_waits_twice_as_long_each_time_up_to_a_cap(database):
    add(database, 1)
    jobs.finish(database, 1, jobs.claim(database).token, done("x"))
    for wait in (1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        deliveries.postpone(database, deliveries.claim(database, "pacs", 1), "busy")
        move_clock(database, wait - 0.9)
        assert deliveries.claim(database, "pacs", 1) == []
        move_clock(database, 1)


def test_an_object_in_flight_when_its_photograph_is_corrected_is_flagged_for_withdrawal(database):
    add(database, 1, "uid")
    jobs.finish(database, 1, jobs.claim(database).token, done("wrong"))
    (flying,) = deliveries.claim(database, "pacs", 1)
    assert deliveries.offer(database, flying)
    add(database, 2, "uid")
    jobs.finish(database, 2, jobs.claim(database).token, done("right", corrects=1))
    deliveries.postpone(database, [flying], "no answer")
    (old,) = queries.find(database, Selection(states=("withdraw",)))
    assert (old.id, old.deliveries[0].state) == (1, "cancelled")


def test_a_correction_of_a_pruned_photograph_still_lists_its_objects_for_withdrawal(database):
    add(database, 1, "uid")
    jobs.finish(database, 1, jobs.claim(database).token, done("wrong"))
    (delivery,) = deliveries.claim(database, "pacs", 1)
    deliveries.offer(database, delivery)
    deliveries.settle(database, delivery, DeliveryState.SENT)
    assert actions.prune(database, 1, ()) == ["photographs/1", "wrong"]
    add(database, 2, "uid")
    jobs.finish(database, 2, jobs.claim(database).token, done("right", corrects=1))
    (old,) = queries.find(database, Selection(states=("withdraw",)))
    assert [d.sop_instance_uid for d in old.deliveries] == ["wrong"]


def test_selections_find_the_same_jobs_in_the_database_as_in_hand(database, monkeypatch):
    monkeypatch.setattr(queries, "_PAGE", 3)
    for number in range(20):
        add(database, number, sender="AB"[number % 2])
        if number % 3:
            job = jobs.claim(database)
            jobs.finish(database, job.id, job.token, done(job.token))
    for delivery, state in zip(
        deliveries.claim(database, "pacs", 9), [*DeliveryState] * 2, strict=False
    ):
        deliveries.settle(database, delivery, state)
    everything = list(queries.find(database, Selection()))
    assert [job.id for job in everything] == list(range(20, 0, -1))
    middle = everything[10].received_at
    for states in [(), ("held", "done", "queued"), *((state,) for state in queries.STATES)]:
        for more in (
            {},
            {"senders": ("A",)},
            {"since": middle},
            {"before": middle},
            {"ids": (2, 3, 5)},
            {"studies": ("1.2",)},
        ):
            selection = Selection(states=states, **more)
            expected = [job.id for job in everything if queries.includes(selection, job)]
            assert [job.id for job in queries.find(database, selection)] == expected
            assert [job.id for job in queries.find(database, selection, 4)] == expected[:4]

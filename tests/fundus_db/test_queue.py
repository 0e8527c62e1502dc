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

from fundus_db import actions, arrivals, clock, deliveries, jobs, pruning, queries, studies
from fundus_db.deliveries import NewDelivery
from fundus_db.duplicates import Comparison
from fundus_db.jobs import Outcome
from fundus_db.pruning import Terms
from fundus_db.queries import Selection
from fundus_db.states import STATES, states_of
from fundus_db.tables import LIVE, Delivery, DeliveryState, Installation, Job, JobState

ARCHIVED = Terms(archives={"CAMERA"})


def add(database, number, uid=None, sender="CAMERA", forwards=(), at=None, **more):
    usual = {"digest": str(number), "identity": "", "study_instance_uid": "1.2"}
    job = arrivals.NewJob(
        file=f"photographs/{number}",
        size=1,
        sender=sender,
        sop_instance_uid=uid or str(number),
        **usual | more,
    )
    originals = [NewDelivery(name, "original", job.file, job.sop_instance_uid) for name in forwards]
    return arrivals.add(database, job, originals, lambda _: False, at)


def done(token, corrects=None, to=("pacs",), pixels=None, hold=None, **comparison):
    reports = [NewDelivery(name, "report", token, token, hold) for name in to]
    comparison = Comparison(b"picture", corrects=corrects, pixel_digest=pixels, **comparison)
    return Outcome(
        JobState.DONE, None, comparison, "ok", {"by": token}, {"report": {"file": token}}, reports
    )


def analyse_next(database, **more):
    job = jobs.claim(database)
    assert jobs.finish(database, job.id, job.token, done(f"report{job.id}", **more))


def deliver_all(database, destination="pacs", state=DeliveryState.SENT):
    for delivery in deliveries.claim(database, destination, 99):
        assert deliveries.offer(database, delivery)
        deliveries.settle(database, delivery, state)


def prune(database, job_id, terms=ARCHIVED):
    return pruning.prune(database, job_id, terms, "a test")


def move_clock(database, seconds):
    with database.write() as tx:
        tx.run(update(Job).values(lease_until=Job.lease_until - seconds))
        tx.run(update(Delivery).values(due_at=Delivery.due_at - seconds))


class Queue(RuleBasedStateMachine):
    claims, batches = Bundle("claims"), Bundle("batches")

    def __init__(self, database):
        super().__init__()
        self.database, self.destinations = database, ("pacs",)
        self.results, self.holder, self.sent, self.pruned = {}, {}, set(), set()

    def jobs(self):
        return list(queries.find(self.database, Selection()))

    def outcome(self, job, hold=None):
        return done(job.token, to=self.destinations if job.send else (), hold=hold)

    @rule(uid=st.sampled_from(["a", "b", None]), sender=st.sampled_from(["CAMERA", "DIRECT"]))
    def receive_twice(self, uid, sender):
        job = add(self.database, len(self.results), uid, sender)
        assert add(self.database, len(self.results), uid, sender).id == job.id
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

    @rule(job=claims, hold=st.sampled_from([None, None, "no Patient ID"]))
    def finish(self, job, hold):
        held = self.holder.get(job.id) == job.token
        recorded = jobs.finish(self.database, job.id, job.token, self.outcome(job, hold))
        assert recorded == (held or job.token in self.results[job.id])
        if held:
            del self.holder[job.id]
            self.results[job.id].append(job.token)

    @rule(ending=st.sampled_from([None, None, JobState.FAILED, JobState.SKIPPED]))
    def work_through_one(self, ending):
        if not isinstance(job := self.claim(), jobs.Claim):
            return
        if ending:
            assert jobs.finish(self.database, job.id, job.token, Outcome(ending, "its reason"))
            del self.holder[job.id]
        else:
            self.finish(job, None)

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

    @rule(names=st.sampled_from([("pacs",), ("renamed",), ("pacs", "renamed"), ()]))
    def settings_change(self, names):
        self.destinations = names
        deliveries.hold_strays(self.database, names)
        deliveries.release_strays(self.database, names)

    @rule(target=batches)
    def take_deliveries(self):
        names = self.destinations
        return multiple(*(d for name in names for d in deliveries.claim(self.database, name, 2)))

    @rule(delivery=batches, state=st.sampled_from(["sent", "sent", "pending", "refused", "held"]))
    def send(self, delivery, state):
        if not deliveries.offer(self.database, delivery):
            deliveries.settle(self.database, delivery, DeliveryState.SENT)
        elif state == "pending":
            deliveries.postpone(self.database, [delivery], "down")
        else:
            deliveries.settle(self.database, delivery, state, None if state == "sent" else "why")
            self.sent |= {delivery.id} if state == "sent" else set()

    @rule(
        pick=st.integers(0, 9),
        action=st.sampled_from(["replay", "trial", "retry", "dismiss", "prune"]),
    )
    def operator_acts(self, pick, action):
        if not (everything := self.jobs()):
            return
        job = everything[pick % len(everything)]
        if action in ("replay", "trial"):
            actions.replay(self.database, job.id, None, None, send=action == "replay")
        elif action == "retry":
            actions.retry(self.database, job.id, {"report": self.destinations})
        elif action == "dismiss":
            actions.dismiss(self.database, job.id)
        elif prune(self.database, job.id):
            assert job.sender == "CAMERA", "its only copy is gone"
            assert job.deliveries and self.sent >= {d.id for d in job.deliveries}
            self.pruned.add(job.id)
            self.results[job.id] = []

    @invariant()
    def nothing_is_lost_doubled_or_falsely_sent(self):
        everything = self.jobs()
        assert {job.id for job in everything} == set(self.results) - self.pruned
        for job in everything:
            made = [result.token for result in queries.results_of(self.database, job.id)]
            assert made == self.results[job.id]
            live = [(d.destination, d.file) for d in job.deliveries if d.state != "cancelled"]
            assert len(live) == len(set(live)) and {file for _, file in live} <= set(made)
            assert all((d.state == "sent") == (d.id in self.sent) for d in job.deliveries)
            assert job.token == self.holder.get(job.id)

    @invariant()
    def each_is_on_its_way_delivered_skipped_for_a_reason_or_with_a_person(self):
        for job in self.jobs():
            states = states_of(job)
            for delivery in job.deliveries:
                assert delivery.state != "pending" or delivery.destination in self.destinations
            given_up = [d.reason for d in job.deliveries if d.state == "cancelled"]
            places = {
                "on its way": states & {"queued", "running", "pending"},
                "delivered": "sent" in states,
                "skipped": any(str(why).startswith("dismissed") for why in [*given_up, job.reason])
                or (job.state == "skipped" and job.reason),
                "with a person": actions.needs_a_person(job),
            }
            assert any(places.values()), (states, job.reason)

    def teardown(self):
        move_clock(self.database, 10**7)
        while job := jobs.claim(self.database):
            jobs.finish(self.database, job.id, job.token, self.outcome(job))
        for name in self.destinations:
            while batch := deliveries.claim(self.database, name, 99):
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
    assert prune(database, 1) == []
    deliveries.record_commitment(database, "2.25.7", {"object0": None, "object1": "failed"})
    assert deliveries.expire_commitments(database, "pacs", 60) == []
    move_clock(database, 61)
    assert [d.file for d in deliveries.expire_commitments(database, "pacs", 60)] == ["object2"]
    move_clock(database, 61)
    assert [d.file for d in deliveries.claim(database, "pacs", 3)] == ["object1", "object2"]
    assert prune(database, 1) == ["photographs/0", "object0"]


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
    assert prune(database, 1) == ["photographs/1", "wrong"]
    add(database, 2, "uid")
    jobs.finish(database, 2, jobs.claim(database).token, done("right", corrects=1))
    (old,) = queries.find(database, Selection(states=("withdraw",)))
    assert [d.sop_instance_uid for d in old.deliveries] == ["wrong"]


def test_a_selection_finds_each_of_its_jobs_once_in_order_through_every_page(database, monkeypatch):
    monkeypatch.setattr(queries, "_PAGE", 3)
    for number in range(20):
        add(database, number, sender="AB"[number % 2], patient_id=f"P{number % 4}")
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
    for states in [(), ("held", "done", "queued"), *((state,) for state in STATES)]:
        for more, fits in (
            ({}, lambda job: True),
            ({"senders": ("A",)}, lambda job: job.id % 2),
            ({"since": middle}, lambda job: job.received_at >= middle),
            ({"before": middle}, lambda job: job.received_at < middle),
            ({"ids": (2, 3, 5)}, lambda job: job.id in (2, 3, 5)),
            ({"studies": ("1.2",)}, lambda job: True),
            ({"patients": ("P1", "P2"), "senders": ("B",)}, lambda job: job.id % 4 == 2),
        ):
            selection = Selection(states=states, **more)
            in_state = (job for job in everything if not states or states_of(job) & {*states})
            expected = [job.id for job in in_state if fits(job)]
            results = queries.results_after(database, 0, 0, selection)
            assert {r.job_id for r in results} == {j for j in expected if j <= 13}
            assert [job.id for job in queries.find(database, selection)] == expected
            assert [job.id for job in queries.find(database, selection, 4)] == expected[:4]


def test_a_trial_that_is_a_jobs_only_result_leaves_it_with_a_person(database):
    add(database, 1)
    jobs.finish(database, 1, jobs.claim(database).token, Outcome(JobState.FAILED, "no model"))
    actions.replay(database, 1, "shape", None, send=False)
    analyse_next(database, to=())
    assert "unrouted" in states_of(queries.whole_job(database, 1))


def test_a_photograph_is_pruned_only_once_an_archive_is_known_to_have_it(database):
    for number, forwards in enumerate([(), ["pacs"], ["pacs"], ["picky"]], 1):
        add(database, number, forwards=forwards)
        analyse_next(database)
    deliver_all(database)
    deliver_all(database, "picky", DeliveryState.REFUSED)
    assert prune(database, 1, Terms()) == prune(database, 4, Terms(named={"refused"})) == []
    assert prune(database, 2, Terms(committing={"pacs"})) == []
    assert prune(database, 2, Terms()) and prune(database, 1, Terms(archives={"CAMERA"}))
    assert prune(database, 4, Terms(named={"refused"}, discard_originals=True))


def test_of_two_files_that_went_to_an_archive_under_one_uid_neither_counts_as_archived(database):
    add(database, 1, "uid", forwards=["pacs"])
    analyse_next(database)
    deliver_all(database)
    assert pruning.obstacles(database, queries.whole_job(database, 1), Terms()) == set()
    add(database, 2, "uid")
    analyse_next(database)
    assert actions.resend(database, 2, [NewDelivery("pacs", "original", "photographs/2", "uid")])
    assert prune(database, 1, Terms()) == []
    deliver_all(database), deliver_all(database)
    assert prune(database, 1, Terms()) == prune(database, 2, Terms()) == []


def test_a_file_is_a_retry_only_of_its_neighbour_in_the_order_of_arrival(database):
    first = add(database, 1, "uid", digest="A", identity="A")
    now = queries.whole_job(database, 1).received_at
    assert add(database, 2, "uid", digest="A", identity="A", at=now - 5) == first
    assert add(database, 3, "uid", digest="B", identity="B", at=now + 1).id == 2
    assert add(database, 4, "uid", digest="A", identity="A", at=now + 2).id == 3
    late = add(database, 5, "uid", digest="C", identity="C", at=now + 1.5)
    assert queries.whole_job(database, late.id).reuses_uid


def test_a_step_of_the_clock_in_either_direction_adds_nothing_to_a_jobs_age(database):
    day = 86400

    def days_pass(days):
        with database.write() as tx:
            tx.run(update(Job).values(received_at=Job.received_at - days * day))
            tx.run(
                update(Installation).values(clock_read_at=Installation.clock_read_at - days * day)
            )

    def ages():
        clock.read_clock(database)
        found = sorted(queries.find(database, Selection()), key=lambda job: -job.id)
        return [round(clock.age(database, job) / day) for job in found]

    clock.read_clock(database)
    add(database, 1)
    for _ in range(3):
        days_pass(3)
        ages()
    # The clock is 400 days slow for one photograph, and is set before the next reading.
    days_pass(-400)
    add(database, 2)
    days_pass(400)
    add(database, 3)
    assert ages() == [0, 0, 9]
    days_pass(2)
    assert ages() == [2, 2, 11]
    days_pass(400)
    assert ages() == [2, 2, 11]

"""Workers' runs, edits, cancellations and crashes in any order, beside a plain list.

Each run has a thread, which rests at a gate: inside the model call, before a claim, or inside a
tool. A rule lets one run go on to its next gate, so the order is Hypothesis's alone.
"""

import itertools
import queue
import threading
from dataclasses import dataclass, field

import pytest
from hypothesis import Phase, settings, stateful
from hypothesis import strategies as st

from chatspec import Agent, ConflictError, MemoryStore, State, StoreError
from chatspec.state._batch import Batch
from chatspec.state._sight import Sight
from tests.build import assert_paired, call, calling, completion

serial = itertools.count()


class Stopped(BaseException):
    pass


class Connection:
    """A worker's way to the store. Once the worker is dead, nothing gets through."""

    def __init__(self, store):
        self.store, self.tokens, self.is_dead = store, [], False

    def hold(self, token):
        self.tokens.append(token)
        self.store.hold(token)

    def die(self):
        self.is_dead = True
        for token in self.tokens:
            self.store.release(token)

    def __getattr__(self, name):
        if self.is_dead:
            raise StoreError("The worker is dead.")
        return getattr(self.store, name)


class Worker(Agent):
    def __init__(self, store, thread_id, message):
        self.arrivals, self.orders = queue.Queue(), queue.Queue()
        self.connection = Connection(store)
        super().__init__(lambda messages, **_: self.wait_at("model", messages), tools=[self.pay])
        state = State(store=self.connection, thread_id=thread_id)
        threading.Thread(target=self.work, args=(message, state), daemon=True).start()
        self.gate, self.detail = self.arrivals.get(timeout=10)

    def work(self, message, state):
        try:
            self.run(message, state=state, max_turns=1000)
            self.arrivals.put(("done", None))
        except ConflictError:
            self.arrivals.put(("conflict", None))
        except BaseException as error:
            self.arrivals.put(("stopped" if isinstance(error, Stopped) else repr(error), None))

    def wait_at(self, gate, detail):
        self.arrivals.put((gate, detail))
        if (order := self.orders.get()) is Stopped:
            raise Stopped
        return order

    def before_tool_call(self, tool_name, arguments, context):
        self.wait_at("claim", arguments["order"])

    def pay(self, order: int):
        self.wait_at("tool", order)
        return f"Paid {order}"

    def go(self, order=None):
        self.orders.put(order)
        self.gate, self.detail = self.arrivals.get(timeout=10)


@dataclass(eq=False)
class Said:
    """One message of the model. A reply has `orders`, and a result the reply that it answers."""

    kind: str
    text: str | None
    orders: list = field(default_factory=list)
    unseen: list = field(default_factory=list)
    reply: "Said | None" = None


class Rules(stateful.RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.state = State(store=store, thread_id=next(serial))
        self.said, self.workers = [], []
        self.started, self.running, self.cut_off = set(), set(), set()

    def teardown(self):
        for worker in self.workers:
            worker.go(Stopped)

    # The model

    def orders_in_thread(self):
        return [order for one in self.said for order in one.orders]

    def is_busy(self):
        return bool(self.running.intersection(self.orders_in_thread()))

    def last_step(self):
        return next((one for one in self.said[::-1] if one.kind in ("user", "reply")), None)

    def free_orders(self):
        last = self.last_step()
        return [
            one for one in (last.orders if last else ()) if one not in self.started | self.cut_off
        ]

    def expected_window(self):
        unseen = [aside for one in self.said for aside in one.unseen]
        window = []
        for at, one in enumerate(self.said):
            if one.kind == "result" or one in unseen:
                continue
            results = [result.text for result in self.said if result.reply is one]
            window += [one.text, *results]
            closer = next((x for x in self.said[at + 1 :] if x.kind in ("user", "reply")), None)
            for order in one.orders:
                if order in self.running:
                    window.append("still running")
                elif order not in self.cut_off and f"Paid {order}" not in results:
                    is_closed = closer and closer.kind == "user" and order not in self.started
                    window.append("was not run" if is_closed else "interrupted")
            window += [aside.text for aside in one.unseen]
        return window

    def assert_reads(self, messages, expected):
        assert len(messages) == len(expected)
        for message, text in zip(messages, expected, strict=True):
            assert message["content"] == text or text in message["content"]

    def expect_next_turn(self, worker):
        is_there = worker.turn is None or worker.turn in self.said
        later = self.said[self.said.index(worker.turn) + 1 :] if worker.turn in self.said else []
        if not is_there or self.is_busy() or any(one.kind == "reply" for one in later):
            assert worker.gate == "conflict"
        else:
            assert worker.gate == "model"
            self.assert_reads(worker.detail, self.expected_window())
            worker.saw = list(self.said)

    def expect_next_call(self, worker):
        if worker.todo:
            assert (worker.gate, worker.detail) == ("claim", worker.todo.pop(0))
        else:
            self.expect_next_turn(worker)

    def settle(self, worker):
        self.workers = [one for one in self.workers if one is not worker]
        if worker.gate in ("model", "claim", "tool"):
            self.workers.append(worker)

    # The rules

    @stateful.precondition(lambda self: len(self.workers) < 3)
    @stateful.rule(has_message=st.booleans())
    def start(self, has_message):
        text = f"Question {next(serial)}" if has_message or not self.last_step() else None
        worker = Worker(self.state.store, self.state.thread_id, text)
        self.settle(worker)
        if self.is_busy():
            assert worker.gate == "conflict"
            return
        if text:
            self.said.append(Said("user", text))
        worker.turn, worker.todo = self.last_step(), self.free_orders()
        last_read = self.expected_window()[-1]
        if not worker.todo and last_read.startswith("Answer"):
            assert worker.gate == "done"
        else:
            self.expect_next_call(worker)

    @stateful.precondition(lambda self: self.workers)
    @stateful.rule(
        pick=st.integers(0, 5),
        calls=st.sampled_from([2, 1, 0]),
        is_cut=st.sampled_from([False, False, True]),
    )
    def step(self, pick, calls, is_cut):
        worker = self.workers[pick % len(self.workers)]
        try:
            if worker.gate == "model":
                self.reply(worker, [next(serial) for _ in range(calls)], is_cut)
            elif worker.gate == "claim":
                self.claim(worker, worker.detail)
            else:
                self.finish_tool(worker, worker.detail)
        finally:
            self.settle(worker)

    @stateful.precondition(lambda self: self.workers)
    @stateful.rule(pick=st.integers(0, 5))
    def press_on(self, pick):
        """Twice the share of steps, so that runs get as far as their tools."""
        self.step(pick, 2, False)

    def reply(self, worker, orders, is_cut):
        text = None if orders else f"Answer {next(serial)}"
        calls = [call(f"call_{n}", "pay", {"order": order}) for n, order in enumerate(orders)]
        worker.go(completion(text or calling(*calls), "length" if is_cut else "stop"))
        since = self.said[len(worker.saw) :]
        if self.said[: len(worker.saw)] != worker.saw or any(x.kind != "aside" for x in since):
            assert worker.gate == "conflict"
            return
        worker.turn = Said("reply", text, orders, since)
        self.said.append(worker.turn)
        if is_cut:
            self.cut_off.update(orders)
            self.said += [Said("result", "was not run", reply=worker.turn) for _ in orders]
        worker.todo = self.free_orders()
        if orders:
            self.expect_next_call(worker)
        else:
            assert worker.gate == "done"

    def claim(self, worker, order):
        worker.go()
        if order in self.free_orders():
            assert (worker.gate, worker.detail) == ("tool", order)
            self.started.add(order)
            self.running.add(order)
        else:
            self.expect_next_call(worker)

    def finish_tool(self, worker, order):
        worker.go()
        self.running.remove(order)
        if worker.turn in self.said:
            self.said.append(Said("result", f"Paid {order}", reply=worker.turn))
        self.expect_next_call(worker)

    @stateful.precondition(lambda self: self.workers)
    @stateful.rule(pick=st.integers(0, 5), is_crash=st.booleans())
    def stop(self, pick, is_crash):
        worker = self.workers[pick % len(self.workers)]
        if worker.gate == "tool":
            self.running.remove(worker.detail)
        if is_crash:
            worker.connection.die()
        worker.go(Stopped)
        self.settle(worker)
        assert worker.gate == "stopped"

    @stateful.rule(how=st.sampled_from(["user", "aside", "undo", "edit", "clear", "delete"]))
    def change(self, how):
        text = f"Text {next(serial)}"
        if how in ("clear", "delete"):
            getattr(self.state, how)()
            self.said = []
        if how in ("undo", "edit"):
            self.state.undo()
            questions = [at for at, one in enumerate(self.said) if one.kind in ("user", "aside")]
            kept = self.said[: questions[-1] if questions else 0]
            self.said = kept + [one for one in self.said[len(kept) :] if one.reply in kept]
        if how in ("user", "edit"):
            self.state.add_message(text)
            self.said.append(Said("user", text))
        if how == "aside":
            State().send_message_to(self.state, text)
            self.said.append(Said("aside", text))

    @stateful.invariant()
    def the_store_agrees(self):
        self.assert_reads(self.state.messages, [one.text for one in self.said])
        window = self.state.window()
        assert_paired(window)
        self.assert_reads(window, self.expected_window())


def explore(store, examples, **options):
    stateful.run_state_machine_as_test(
        lambda: Rules(store),
        settings=settings(
            max_examples=examples, stateful_step_count=40, report_multiple_bugs=False, **options
        ),
    )


def test_any_interleaving_keeps_the_rules(store):
    examples = settings().max_examples
    if isinstance(store, MemoryStore):
        explore(store, examples)
    else:  # Shrinking would take minutes.
        explore(store, examples // 4, phases=[Phase.generate])


@pytest.mark.parametrize("store", ["memory"], indirect=True)
@pytest.mark.parametrize("check", ["version", "sight", "claim"])
def test_the_rules_notice_a_missing_check(store, check, monkeypatch):
    write = store.write
    if check == "version":
        store.write = lambda thread_id, change: write(thread_id, change._replace(expect=None))
    elif check == "sight":
        monkeypatch.setattr(Sight, "_unseen_asides", lambda self: [])
    else:
        write_if = Batch._write_if

        def unchecked(self, condition, entry, **options):
            return write_if(
                self, (lambda: True) if entry.kind == "claim" else condition, entry, **options
            )

        monkeypatch.setattr(Batch, "_write_if", unchecked)
    with pytest.raises(AssertionError):
        explore(store, 200, phases=[Phase.generate])

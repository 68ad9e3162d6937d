"""Another writer acts between any two of an operation's trips to the store.

The outcome must be that of one of the two orders.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from chatspec import Agent, ChatSpecError, ConflictError, MemoryStore, State, StoreError, Tool
from chatspec.testing import ScriptedModel
from tests.build import completion, thread

LONG = thread("S " + "U A " * 20 + "U " + "A[a] T(a) " * 20 + "A[b]")


class InterruptedStore(MemoryStore):
    """Runs `interruption` before its `trips`-th read or write from now."""

    trips, interruption = 0, None

    def _count(self):
        self.trips -= 1
        if self.trips == 0:
            self.interruption()

    def read(self, thread_id, *spans):
        self._count()
        return super().read(thread_id, *spans)

    def write(self, thread_id, change):
        self._count()
        return super().write(thread_id, change)


def attempt(act, state):
    try:
        return act(state)
    except ChatSpecError as error:
        return type(error)


def outcome(prepare, mine, theirs, trip):
    """Return both results and the thread. `theirs` is last if `mine` makes too few trips."""
    store, their_results = InterruptedStore(), []
    state = prepare(store)
    store.trips = trip
    store.interruption = lambda: their_results.append(attempt(theirs, State(store=store)))
    my_result = attempt(mine, state)
    was_interrupted, store.trips = bool(their_results), 0
    if not was_interrupted:
        store.interruption()
    seen = State(store=store)
    whole = seen.messages, len(seen), dict(seen.metadata), seen.window()
    return was_interrupted, (my_result, their_results, whole)


def assert_serial(prepare, mine, theirs):
    orders = [outcome(prepare, mine, theirs, trip)[1] for trip in (1, 0)]
    for trip in count(2):
        was_interrupted, found = outcome(prepare, mine, theirs, trip)
        assert found in orders, f"before trip {trip}"
        if not was_interrupted:
            return


def rewrite(state):
    for record in state.records[11:12]:
        state.undo(to=record.id)
    state.add_messages(thread("U A U " * 30))


MINE = {
    "window": lambda state: state.window(max_messages=6),
    "wide window": lambda state: state.window(max_tokens=900),
    "pending": lambda state: state.pending_tool_calls,
    "undo": lambda state: state.undo(),
    "clear": lambda state: state.clear(),
    "compact": lambda state: state.compact("Short.", 3),
    "append": lambda state: state.add_messages(["Mine"], expect_length=len(LONG)),
    "system": lambda state: State(store=state.store, system="Mine.") and None,
    "metadata": lambda state: setattr(state, "metadata", {"mine": 1}),
}
THEIRS = {
    "append": lambda state: state.add_message("Theirs"),
    "undo": lambda state: state.undo(),
    "rewrite": rewrite,
    "clear": lambda state: state.clear(),
    "delete": lambda state: state.delete(),
    "name": lambda state: state.identification_context.update(name="bot"),
}


@pytest.mark.parametrize("theirs", THEIRS)
@pytest.mark.parametrize("mine", MINE)
def test_on_a_long_thread(mine, theirs):
    assert_serial(lambda store: State(LONG, store=store), MINE[mine], THEIRS[theirs])


@pytest.mark.parametrize("theirs", ["append", "name"])
@pytest.mark.parametrize(
    "start",
    [
        lambda state: State(["Mine"], store=state.store) and None,
        lambda state: State.from_json(State("Mine").to_json(), store=state.store) and None,
        lambda state: state.add_messages(["Mine"], expect_length=0),
    ],
)
def test_on_a_new_thread(start, theirs):
    assert_serial(lambda store: State(store=store), start, THEIRS[theirs])


@pytest.mark.parametrize("theirs", ["append", "clear", "undo"])
def test_a_decision_is_not_made_on_a_call_that_was_just_withdrawn(theirs):
    keys = []

    def prepare(store):
        state = State(thread("U A[a]"), store=store)
        state.run_tools([Tool(lambda: 1, name="f", approval=True)])
        keys.append(state.waiting[0].key)
        return state

    assert_serial(prepare, lambda state: state.deny(keys[-1]), THEIRS[theirs])


@pytest.mark.parametrize("options", [{}, {"name": "unknown"}, {"approval": True}])
def test_of_two_workers_one_answers_a_call_and_only_that_one_reports_it(options):
    tools = [Tool(lambda: "ran", **{"name": "f", **options})]

    def work(state):
        return state.run_tools(tools)

    assert_serial(lambda store: State(thread("U A[a]"), store=store), work, work)


def test_a_reply_after_a_window_is_held_to_its_expected_length():
    state = State("Hi")
    state.window()
    State(store=state.store).add_message("Be brief.", role="system")
    with pytest.raises(ConflictError, match="expected 1"):
        state.add_messages([completion("Hello.")], expect_length=1)
    state.add_messages([completion("Hello.")], expect_length=2)
    assert len(state) == 3


def test_a_store_that_refuses_every_write_is_an_error_and_no_endless_loop():
    state = State("Hi", store=(store := InterruptedStore()))
    store.write = lambda thread_id, change: None
    with pytest.raises(StoreError, match="refused"):
        state.add_messages(["More"], expect_length=1)


@pytest.mark.parametrize("first", ["mine", "a note"])
def test_a_harmless_entry_does_not_hide_a_conflict_after_it(first):
    state = State("Hi")
    other = State(store=state.store)
    state.window()
    if first == "mine":
        state.add_message("Mine")
    else:
        other.compact("Short.")
    other.add_message("Theirs")
    with pytest.raises(ConflictError, match="another message"):
        state.add_message(completion("Hello."))


def test_a_reply_is_checked_against_a_window_that_another_thread_took():
    state = State("Hi")
    with ThreadPoolExecutor(1) as other:
        other.submit(state.window).result()
    State(store=state.store).undo()
    with pytest.raises(ConflictError):
        state.add_message(completion("Hello."))


def test_a_runs_next_request_has_what_another_writer_added_during_its_tools():
    state, model = State(), ScriptedModel([*thread("A[a]"), "Bye."])

    for event in Agent(model, tools=[Tool(lambda: 1, name="f")]).stream("Hi", state=state):
        if event.type == "tool_end":
            State(store=state.store).add_message("Also this.")
    assert model.requests[1]["messages"][-1]["content"] == "Also this."


def test_a_states_own_message_is_no_conflict_after_another_thread_took_a_window():
    state = State("Hi")
    state.window()
    with ThreadPoolExecutor(1) as other:
        other.submit(state.window).result()
    state.add_message("Mine")
    state.add_message(completion("Hello."))
    assert state.last_message["content"] == "Hello."


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state.metadata["tags"].extend(iter("ab")),
        lambda state: state.metadata["tags"].__setitem__(slice(None), iter("ab")),
        lambda state: state.metadata.update(zip("ab", "cd", strict=True)),
    ],
)
def test_a_change_in_place_keeps_an_iterators_items_when_it_is_made_again(change):
    def prepare(store):
        state = State(store=store)
        state.metadata["tags"] = []
        return state

    assert_serial(prepare, change, THEIRS["append"])

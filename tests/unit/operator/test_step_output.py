import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memql_operator.steps.jobs import JobRenderer
from memql_operator.steps.output import LEFT_OUT, LONGEST_LINE, LogReader
from tests.unit.operator.intents import intent


def line(tick, text):
    return b"2026-01-01T00:00:00.%09dZ %s\n" % (tick, text)


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 1000)), st.integers(1, 50))
def test_readers_that_are_cut_off_anywhere_give_each_line_once(ticks, cuts, piece):
    reply = b"".join(line(tick, b"line %d" % n) for n, tick in enumerate(sorted(ticks)))
    cursor, stored = "", b""
    for cut in (*cuts, len(reply)):
        reader = LogReader(cursor)
        for start in range(0, cut, piece):
            stored += reader.feed(reply[start : min(start + piece, cut)])
        cursor = reader.cursor
    assert stored == b"".join(b"line %d\n" % n for n in range(len(ticks)))


def test_a_reader_goes_on_in_a_file_that_was_rotated():
    first = LogReader("")
    first.feed(line(1, b"old") + line(1, b"old"))
    assert LogReader(first.cursor).feed(line(2, b"new") + line(2, b"")) == b"new\n\n"


def test_an_unfinished_line_waits_for_the_end_and_the_kubelets_words_are_dropped():
    reader = LogReader("")
    assert reader.feed(b"unable to retrieve container logs\n" + line(1, b"half")[:-1]) == b""
    assert reader.end() == b"half\n"


@pytest.mark.parametrize("ending", ["", "\\n"])
def test_the_log_and_the_exit_code_are_the_commands_own(installation, ending):
    step = intent(run=f"echo one >&2; printf 'two{ending}'; exit 3")
    pod = JobRenderer(installation, step).job({})["spec"]["template"]["spec"]
    command = [word.replace("$$", "$") for word in pod["containers"][0]["command"]]
    done = subprocess.run(command, capture_output=True)
    reply = b"".join(line(*numbered) for numbered in enumerate(done.stdout.splitlines()))
    assert (done.returncode, LogReader("").feed(reply)) == (3, b"one\ntwo\n")


def test_an_endless_line_is_left_out_whole():
    reader, reply = LogReader(""), line(1, b"x" * 3 * LONGEST_LINE) + line(2, b"next")
    pieces = (reply[at : at + 100_000] for at in range(0, len(reply), 100_000))
    assert b"".join(map(reader.feed, pieces)) == LEFT_OUT + b"next\n"

import io
from contextlib import closing
from threading import Event
from types import SimpleNamespace

from kmfc_spark.spark import progress as progress_module
from kmfc_spark.spark.progress import Pass, Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown_on(stream):
    with closing(Progress(["read", "pack", "publish"], stream)) as progress:
        for name in ("read", "publish"):
            with progress.step(name):
                progress.note_dropped(["email"] if name == "read" else [])
    assert list(progress.seconds) == ["read", "publish"]
    return stream.getvalue()


def test_a_log_gets_plain_lines():
    read, dropped, publish = shown_on(io.StringIO()).removesuffix("\n").split("\n")
    assert read.endswith(" [1/3] read")
    assert dropped.endswith("not published: email")
    assert publish.endswith(" [3/3] publish")


def test_a_terminal_gets_a_bar_that_redraws_itself():
    text = shown_on(Terminal())
    assert "\rpublish" in text
    assert "2/3 steps" in text
    assert text.count("\n") == 1


def test_a_long_step_says_how_far_its_pass_is_and_how_long_that_will_take(monkeypatch):
    """A task ends every 20 seconds, and the pass is first seen after two of its twenty."""
    stream, seen_all, clock = io.StringIO(), Event(), SimpleNamespace(now=0)
    passes = iter([None, *(Pass(7, done, 20) for done in range(2, 19))])

    def look():
        clock.now += 20
        found = next(passes, "end")
        if found == "end":
            seen_all.set()
            return None
        return found

    monkeypatch.setattr(progress_module, "LOOK_SECONDS", 0.001)
    monkeypatch.setattr(progress_module, "LOOKS_BETWEEN_LINES", 1)
    monkeypatch.setattr(progress_module.time, "monotonic", lambda: clock.now)
    with closing(Progress(["cluster"], stream, look=look)) as progress, progress.step("cluster"):
        assert seen_all.wait(10)
    lines = stream.getvalue().splitlines()
    assert any(line.endswith(" [1/1] cluster: this pass is 25% done, about 5 min left") for line in lines)
    assert lines[-1].endswith("this pass is 90% done, about 40 s left")

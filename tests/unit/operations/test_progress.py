import io
from contextlib import closing

from kmfc_spark.spark.progress import Progress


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

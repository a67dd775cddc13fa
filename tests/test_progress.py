"""Progress bars: on stderr, only for slow work, and not in the way of another bar."""

import io
import json
import sys
import threading

import pytest
from tqdm import tqdm

from amp_isaac import progress


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal


@pytest.fixture
def drawn(monkeypatch):
    """Any work counts as slow. The event is set whenever a bar is due to be drawn."""
    monkeypatch.setattr(progress, "DELAY_SECONDS", 1e-6)
    monkeypatch.setattr(progress, "_LOG_INTERVAL", 1e-3)
    event, display = threading.Event(), tqdm.display
    monkeypatch.setattr(tqdm, "display", lambda *a, **k: (display(*a, **k), event.set())[0])
    return event


def test_quick_work_shows_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 3600)
    with progress.progress("Working", 3, "steps") as advance:
        advance()
    assert capsys.readouterr() == ("", "")


def test_one_long_step_shows_its_time(capsys, drawn):
    with progress.progress("Compiling"):
        assert drawn.wait(60)
    out, err = capsys.readouterr()
    assert out == "" and "Compiling: 00:0" in err


@pytest.mark.parametrize("is_terminal", [True, False])
def test_under_another_bar_it_shows_only_on_a_terminal(drawn, monkeypatch, is_terminal):
    monkeypatch.setattr(sys, "stderr", Stream(is_terminal))
    with tqdm(total=10):
        drawn.clear()
        with progress.progress("Rendering", 5, "frames"):
            drawn.wait(60 if is_terminal else 0.1)
    assert ("Rendering" in sys.stderr.getvalue()) == is_terminal


def test_a_bar_leaves_json_alone(cli, drawn):
    printed = cli("motion", "check", "quadruped_gaits", "--character", "quadruped", "--json")
    assert len(json.loads(printed.out)["clips"]) == 10
    assert "Importing" in printed.err and "/10" in printed.err

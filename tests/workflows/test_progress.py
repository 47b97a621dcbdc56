import pytest
from synthetic_data import make_seasonal_series, make_series_frame

import swarmcast as sc
from swarmcast.workflows.progress import open_progress

FAST_OPTIONS = {"model": "ridge", "trials": 2, "jobs": 1}


@pytest.mark.parametrize("progress", [True, False, None])
def test_stages_are_printed_to_standard_error_only_if_requested(progress, capsys):
    frame = make_series_frame(make_seasonal_series(700))
    run = sc.fit(frame[:400], "y", progress=progress, **FAST_OPTIONS)
    outputs = [capsys.readouterr()]
    sc.update(run.forecaster, frame, period="4d", refit_every="1d", jobs=1, progress=progress)
    outputs.append(capsys.readouterr())
    sc.compare(function="sphere", dim=2, trials=20, seeds=1, jobs=1, progress=progress)
    outputs.append(capsys.readouterr())
    assert [(output.out, bool(output.err)) for output in outputs] == [("", bool(progress))] * 3


def test_terminal_shows_bar_and_standard_output_is_not_redirected(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with open_progress(True) as report_progress:
        report_progress("Tuning [red]", 3, 8, 1.5)
        print("result")
    output = capsys.readouterr()
    assert output.out == "result\n"
    assert "Tuning [red]" in output.err
    assert "3/8, best 1.5" in output.err

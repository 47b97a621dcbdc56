"""Smoke tests of the manual's commands and Python examples, and checks of its links and its reference tables.

The smoke tests use small budgets, and assert only that an example runs without an error.
"""

import re
import shlex
import shutil
import tomllib
from dataclasses import fields
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from typer.main import get_command
from typer.testing import CliRunner

import swarmcast as sc
from swarmcast.cli.app import app
from swarmcast.cli.options import format_default
from swarmcast.settings.definitions import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DAY_AHEAD = ROOT / "docs" / "day-ahead.md"
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
SKIPPED_EXAMPLE = re.compile(r"--cluster|cluster=|--install-completion")
DEFAULT_FIT_COMMAND = "swarmcast fit load.csv --target load --horizon 24h --known temperature --out runs/load"
MAX_TRIALS = 4
MAX_SEEDS = 2
MAX_PAIRS = 1500
FUTURE_ROWS = 72
WEEK = 168


def read_page(page):
    return page.read_text(encoding="utf-8")


def compute_expected_load(hours, temperature):
    return 1000 + 150 * np.sin(2 * np.pi * (np.asarray(hours) - 6) / 24) - 12 * temperature


def make_example_files(rows=4 * WEEK):
    rng = np.random.default_rng(0)

    def simulate_ar_process(rows):
        return lfilter([0.3], [1, -0.95], rng.normal(size=rows))

    def make_frame(step, rows, **columns):
        return (
            pd.DataFrame(columns).round(2).set_index(pd.date_range("2024-01-01", periods=rows, freq=step, name="time"))
        )

    def truncate_measurements(frame, rows, measured_columns):
        return frame[: rows + FUTURE_ROWS].assign(**{name: frame[name][:rows] for name in measured_columns})

    def make_turbine_frame(rows):
        speed = np.abs(8 + 2.5 * simulate_ar_process(rows))
        power = 2000 / (1 + np.exp(9 - speed)) + 15 * rng.random(rows)
        weather = {
            "wind_direction": (200 + 60 * simulate_ar_process(rows)) % 360,
            "air_density": 1.2 + 0.1 * simulate_ar_process(rows),
        }
        return make_frame("10min", rows, power=power, wind_speed=speed, **weather, curtailed=rng.random(rows) < 0.01)

    hours = rows + WEEK + FUTURE_ROWS
    daily_cycle = np.sin(2 * np.pi * (np.arange(hours) - 6) / 24)
    temperature = 10 + 4 * simulate_ar_process(hours)
    demand = compute_expected_load(np.arange(hours), temperature) + 8 * rng.normal(size=hours)
    load = make_frame("h", hours, load=demand, temperature=temperature, humidity=60 + 10 * simulate_ar_process(hours))
    ghi = 800 * daily_cycle.clip(0) * (0.7 + 0.15 * simulate_ar_process(hours)).clip(0.1, 1)
    pv = truncate_measurements(
        make_frame("h", hours, power=ghi / 10, ghi=ghi, temperature=temperature), rows, ["power"]
    )
    mast = make_turbine_frame(700).filter(like="wind").assign(pressure=(1000 + 5 * simulate_ar_process(700)).round(1))
    today = truncate_measurements(load, rows + WEEK, ["load"])
    return {
        "load.csv": truncate_measurements(load, rows, ["load"]),
        "weather.csv": load[rows : rows + FUTURE_ROWS].drop(columns="load"),
        **dict.fromkeys(["today.csv", "recent.csv"], today),
        **dict.fromkeys(["pv.csv", "solar.csv"], pv),
        **dict.fromkeys(["mast.csv", "wind.csv"], mast),
        "turbine.csv": make_turbine_frame(700),
        "fleet.csv": pd.concat(
            make_turbine_frame(400)[["power", "wind_speed"]].assign(turbine=f"T{n}") for n in (1, 2, 3)
        ),
    }


def get_budget(command, options):
    """Return the options that keep an example of `command` quick, given those that it sets."""
    budget = {"trials": max(MAX_TRIALS, int(options.get("restarts", 1))), "jobs": 1}
    if command == "compare":
        budget["seeds"] = MAX_SEEDS
    if command != "update" and "function" not in options:
        budget["max_pairs"] = MAX_PAIRS
    if command == "fit" and options.keys().isdisjoint({"model", "recipe", "param", "config"}):
        budget["model"] = "ridge"
    return budget


def apply_budget(arguments):
    """Return the command line `arguments` with the options of `get_budget` added or replaced."""
    options = {flag[2:]: value for flag, value in pairwise(arguments) if flag.startswith("--")}
    arguments = list(arguments)
    for name, value in get_budget(arguments[1], options).items():
        flag = f"--{name.replace('_', '-')}"
        if flag in arguments:
            arguments[arguments.index(flag) + 1] = str(value)
        else:
            arguments += [flag, str(value)]
    return arguments


@pytest.fixture
def small_budgets(monkeypatch):
    """Pass the options of `get_budget` to `sc.fit` and `sc.compare`."""

    def call_with_budget(function, /, *arguments, **options):
        return function(*arguments, **options | get_budget(function.__name__, options))

    monkeypatch.setattr(sc, "fit", partial(call_with_budget, sc.fit))
    monkeypatch.setattr(sc, "compare", partial(call_with_budget, sc.compare))


def run_command(line, reduce_budget=True):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    arguments = list(takewhile(lambda argument: argument[0] not in "|>&;", lexer))
    if reduce_budget and arguments[1] in ("fit", "compare", "update"):
        arguments = apply_budget(arguments)
    result = CliRunner().invoke(app, arguments[1:], catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"


def iter_examples(page):
    """Yield (language, text) for each command, each Python block and each TOML block."""
    for language, block in FENCE.findall(read_page(page)):
        if language in ("sh", "bash", "console", ""):
            lines = (line.strip().removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines())
            yield from (
                ("sh", line) for line in lines if line.startswith("swarmcast ") and not SKIPPED_EXAMPLE.search(line)
            )
        elif language in ("python", "toml") and not SKIPPED_EXAMPLE.search(block):
            yield language, block


@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(iter_examples(p)) and p != DAY_AHEAD], ids=lambda page: page.name
)
def test_smoke_examples_run_without_error(page, tmp_path, monkeypatch, small_budgets):
    monkeypatch.chdir(tmp_path)
    for name, frame in make_example_files().items():
        frame.to_csv(name)
    for example in (ROOT / "docs" / "examples").glob("*.csv"):
        shutil.copy(example, tmp_path)
    X = np.random.default_rng(0).random((200, 3))
    namespace = {
        "sc": sc,
        "np": np,
        "pd": pd,
        "frame": pd.read_csv("load.csv"),
        "X": X,
        "y": np.sin(4 * X[:, 0]) + X[:, 1],
    }
    for language, text in iter_examples(page):
        if "runs/load" in text and not Path("runs/load").exists() and not re.search(r"swarmcast fit|sc\.fit", text):
            run_command(DEFAULT_FIT_COMMAND)
        if language == "sh":
            run_command(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        if file_comment := re.match(r"# (\S+\.(toml|py))\n", text):
            Path(file_comment[1]).write_text(text, encoding="utf-8")


def test_day_ahead_page_produces_schedule_log_and_scores(tmp_path, monkeypatch, small_budgets):
    """The forecast is issued on the morning before daylight saving time ends, and the data lag by one hour."""
    monkeypatch.chdir(tmp_path)
    today = pd.Timestamp("2024-10-26 09:00", tz="Europe/Berlin")
    get_real_time = pd.Timestamp.now
    shift = today - get_real_time("UTC")
    monkeypatch.setattr(pd.Timestamp, "now", lambda tz=None: (get_real_time("UTC") + shift).tz_convert(tz))
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-08-01", "2024-10-30", freq="h", tz=today.tz)
    speed = pd.Series(np.abs(8 + 2.5 * lfilter([0.3], [1, -0.95], rng.normal(size=len(times)))), times)
    power = 2000 / (1 + np.exp(9 - speed)) + 15 * rng.random(len(times))
    export = power[times < today].round(1).tz_localize(None).rename("power").rename_axis("time")
    export[:"2024-09-30"].to_csv("history.csv")
    export["2024-10-01":].to_csv("october.csv")
    runs = [
        pd.DataFrame({"issued": times[row], "time": times[row : row + 60], "wind_speed": speed[row : row + 60]})
        for row in range(2, len(export), 12)
    ]
    pd.concat(runs).to_csv("nwp.csv", index=False)
    for language, text in iter_examples(DAY_AHEAD):
        if language == "sh":
            run_command(text)
        else:
            exec(text, {})
    jobs = re.findall(r"^[\d*].* && (swarmcast .*)", read_page(DAY_AHEAD), re.MULTILINE)
    assert [job.split()[1] for job in jobs] == ["predict", "update", "score"]
    for job in jobs:
        run_command(job)
    schedule = pd.read_excel("schedule.xlsx", engine="openpyxl")
    assert list(schedule.time.str[:10]) == ["2024-10-27"] * 25
    assert "warning" not in schedule
    assert np.abs(schedule.forecast - power["2024-10-27"].to_numpy()).mean() < 100
    assert sc.score("log.csv", "october.csv").metrics["not_measured"] == 25
    assert sc.score("replay.csv", "october.csv").metrics["points"] == 48
    assert Path("score.html").exists()


def test_readme_first_example_is_accurate_with_defaults(tmp_path, monkeypatch):
    """The model and the budget are the defaults. Only the file is shorter."""
    monkeypatch.chdir(tmp_path)
    files = make_example_files(rows=2 * WEEK)
    for name in ("load.csv", "today.csv"):
        files[name].to_csv(name)
    for _, line in takewhile(lambda example: example[0] == "sh", iter_examples(ROOT / "README.md")):
        run_command(line, reduce_budget=False)
    assert tomllib.loads(read_page(Path("runs/load/config.toml")))["model"] == "auto"
    forecast = pd.read_csv("tomorrow.csv", parse_dates=["time"], index_col="time").forecast
    expected = compute_expected_load(forecast.index.hour, files["today.csv"].temperature[forecast.index])
    assert len(forecast) == 24
    assert (forecast - expected).abs().mean() < 20


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", FENCE.sub("", read_page(page))):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_page(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_reference_lists_every_setting_with_default():
    section = read_page(ROOT / "docs" / "reference.md").partition("\n## Settings")[2].partition("\n## ")[0]
    documented_defaults = re.findall(r"^\| `--([a-z-]+)[^`]*` \| (?:`(.*?)` )?\|", section, re.MULTILINE)
    assert documented_defaults == [(field.name.replace("_", "-"), format_default(field)) for field in fields(Settings)]


def test_reference_lists_every_command_option_and_public_name():
    reference = read_page(ROOT / "docs" / "reference.md")
    commands = get_command(app).commands
    options = {p.opts[0] for command in commands.values() for p in command.params if p.opts[0].startswith("--")}
    assert set(re.findall(r"^\| `(--[a-z-]+)", reference, re.MULTILINE)) == options
    assert set(re.findall(r"^\| `swarmcast (\w+)", reference, re.MULTILINE)) == set(commands)
    assert set(re.findall(r"`sc\.(\w+)", reference)) == set(sc.__all__)

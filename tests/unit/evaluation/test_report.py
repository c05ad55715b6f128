import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from kmfc_spark.report import render
from kmfc_spark.report.closing import closing_lines

MARKUP = "<script>alert(1)</script>'\""
LINK = '<a href="x">y</a>'


def record(column="illness", structure="resample", gain=0.2, lost=0.25):
    asked = {"k": 5, "l": 3, "diversity": "distinct", "c": 3, "t": {column: 0.4}, "max_gain": 1.0}
    manifest = {
        "format_version": 2,
        "run_id": "ab" * 16,
        "columns": {
            "quasi_identifiers": [{"name": f"{column}!", "kind": "numeric"}],
            "sensitive": [{"name": column, "kind": "categorical"}],
            "edges": True,
            "weights": False,
        },
        "asked": asked | {"structure": structure, "weight_l": 5, "max_edited": 0.02},
        "reached": {"k": 5, "largest_cluster": 9, "l": {column: 3}, "t": {column: 0.37}, "gain": {column: gain}},
        "counts": {"nodes": 1200, "edges": 9000, "clusters": 200},
    }
    loss = {"columns": {column: lost}, "edited_cells": {column: 12}, "true_l": {column: 2}, "true_t": {column: 0.45}}
    wolves = {
        "prices": {"wolves": 8, "iterations": 3, "sampled_people": 1200, "on_everyone": False, "gain": 0.042},
        "edits": None,
    }
    return {
        "trial": False,
        "versions": {"kmfc-spark": "1"},
        "output": f"/out/{column}",
        "manifest": manifest,
        "verdict": {"loss": loss},
        "input": {"dropped_columns": [column]},
        "figures": {"convergence": {"fcm": [3, 2], "annealing": [5, 4], "edits": []}, "wolves": wolves},
        "seconds": {"read": 1.5, "cluster": 2.0},
    }


def metrics(alarming=False, in_half=0, value="flu", column="illness"):
    compared = {"source": 0.98, "release": 0.6, "source_error": 0.0, "release_error": 0.01, "method": "Exact."}
    attack = compared | {"control": 0.2, "added": 0.4, "added_error": 0.01, "worst_off": None, "alarming": False}
    rare = {"value": value, "people": 70, "share": 0.06, "mean_cluster_share": 0.2, "worst_cluster_share": 0.6}
    gains = {"mean_gain": 0.1, "worst_hundredth_gain": 0.2, "largest_gain": 0.2}
    fit = {"outcome": value, "coefficients": [compared | {"term": value}], "clear": 1, "kept": 1, "false": 0}
    histogram = {"values": [5, 7], "counts": [100, 100]}
    return {
        "loss": {"edges_kept": 0.2, "cavg": 1.2},
        "attacks": {
            "friends": attack | {"alarming": alarming},
            "attribute": attack,
            "rows": attack | {"column": column},
        },
        "control": {"people": 1200, "held_out": 240, "whole_input": True, "problem": None},
        "exposure": {column: gains | {"rare_values": [rare | {"in_half": in_half}]}},
        "utility": {"link_auc": compared | {"source": None, "source_error": None, "verdict": None}},
        "answers": {
            "homophily": {column: compared | {"verdict": "misleads"}},
            "regression": {column: fit | {"verdict": "holds"}},
        },
        "distributions": {
            "cluster_sizes": histogram,
            "degrees": {"source": histogram, "release": histogram},
            "sensitive": {
                column: {"kind": "categorical", "values": [value], "source": [3], "release": [4]},
                "pay": {"kind": "numeric", "shares": [0, 1], "source": [1, 9], "release": [1, 9]},
            },
        },
    }


def headline_of(page):
    return re.search(r"<header.*?</header>", page, re.DOTALL).group()


def test_before_evaluate_it_claims_nothing_about_attacks_and_the_searches_come_last():
    page = render(record())
    assert "No attack has been tried yet" in headline_of(page) and "Not measured yet" in page
    assert re.findall(r"<h3>(.*?)</h3>", page) == ["Loss by column", "Fuzzy c-means", "Annealing", "Time by step"]
    assert "lowered the loss by 4.2%" in page.partition("For specialists")[2]


def test_without_an_alarm_the_headline_says_so():
    headline = headline_of(render(record(), metrics()))
    assert "no attack raised an alarm" in headline and "Warning" not in headline


@pytest.mark.parametrize(
    ("run", "measured", "warning"),
    [
        (record(structure="edit"), None, "the edges are real"),
        (record(gain=0.48), None, "48 points commoner"),
        (record(), metrics(alarming=True), "60% of the time, against 20%"),
        (record(), metrics(in_half=35), "35 of the 70 people with a rare value of illness"),
    ],
)
def test_anything_alarming_is_in_the_headline(run, measured, warning):
    headline = headline_of(render(run, measured))
    assert warning in headline and 'class="caution"' in headline


def test_a_column_that_is_all_but_lost_is_in_the_headline_too():
    assert "say almost nothing" in headline_of(render(record(lost=0.9)))


def test_the_closing_lines_warn_and_name_no_value():
    lines = closing_lines(metrics(in_half=35, value="leprosy"), ["private/report.html"])
    assert lines.startswith("Read these warnings") and "leprosy" not in lines
    assert "would mislead  Whether friends are alike in illness" in lines


def test_a_run_of_format_1_that_is_still_to_be_finished_gets_its_report():
    latest = max((Path(__file__).parents[2] / "fixtures/format1/series/private/runs").glob("*/run.json"))
    assert "This is release 2 of a series" in render(json.loads(latest.read_text()))


def test_names_and_values_stay_text():
    assert "<script>alert" not in render(record(MARKUP), metrics(True, 1, MARKUP, MARKUP))


def test_a_browser_draws_every_chart_and_shows_markup_as_text(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("no Chromium on PATH")
    page = tmp_path / "report.html"
    page.write_text(render(record(column=MARKUP), metrics(value=LINK)), "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    shown = subprocess.run([browser, *flags, "--dump-dom", page.as_uri()], capture_output=True, check=True, timeout=120)
    body = shown.stdout.decode().partition("<body>")[2].partition("</header>")[2]
    figures = re.findall(r"<figure>.*?</figure>", body, re.DOTALL)
    assert len(figures) == 8
    assert all('class="main-svg"' in figure and "How to read it." in figure for figure in figures)
    assert '>&lt;a href="x"&gt;y&lt;/a&gt;</text>' in "".join(figures)
    assert ">&lt;script&gt;alert(1)&lt;/script&gt;'\"</text>" in "".join(figures)

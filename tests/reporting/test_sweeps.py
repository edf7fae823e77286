"""Sweeps of a tiny network, trained in this process, and the pages about their runs."""

import json
import shutil
import statistics

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import netc
from netc.api import run_records, sweeping
from netc.api.variants import combinations, folder_name, split_values
from netc.commands import app
from netc.kit.runs import Run
from netc.spec import compile_spec, dump
from tests.commands.conftest import in_process  # noqa: F401
from tests.training.projects import points, refusal

from .pages import NASTY, cells, read_page, text

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def spec(write):
    return write(dump(points(loss="cross_entropy(out, label) + mean(out ** 2)")))


def history(folder, run=1):
    lines = (folder / f"runs/{run}/metrics.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def test_values_are_split_where_yaml_would_split_them():
    random = np.random.default_rng(0)
    atoms = [1, 0.5, None, True, "a,b", "]", "it's", "{", "'", "\\", "null", "1", *NASTY]

    def value(depth):
        kind = random.integers(3) if depth else 0
        inner = [value(depth - 1) for _ in range(random.integers(3) * bool(kind))]
        return [atoms[random.integers(len(atoms))], inner, dict(zip("ab", inner, strict=False))][
            kind
        ]

    for _ in range(100):
        values = list({repr(found): found for found in (value(2) for _ in range(3))}.values())
        assert [yaml.safe_load(v["k"]) for v in combinations({"k": values})] == values
        written = yaml.safe_dump(values, default_flow_style=True, width=9999).strip()[1:-1]
        if "(" not in written:
            assert list(map(yaml.safe_load, split_values(written))) == values
    assert split_values("mse(a, b), it's,mae(a, b)") == ["mse(a, b)", "it's", "mae(a, b)"]


def test_folder_names_are_safe_and_distinct():
    values = ["a", "A", "../a", ".._a", "a/b", "a b", "x" * 300, "x" * 301, "a.", *NASTY]
    names = [folder_name({"k": value}) for value in values]
    assert len({name.lower() for name in names}) == len(values)
    assert all(len(name) < 100 and not set(name) & set('/\\<>:"|?* ') for name in names)


@pytest.mark.parametrize(
    "sweeps",
    [
        *(["seed"], ["seed=1,,2"], ["seed=1,1"], ["seed=1", "seed=2"], ["init=[1,2"], ["sed=1,2"]),
        *([], {"seed": range(200), "train.batch": range(200)}),
    ],
)
def test_a_bad_sweep_stops_before_anything_is_written(spec, tmp_path, sweeps):
    with pytest.raises(netc.Error):
        netc.sweep(spec, sweeps, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_variants_multiply_and_seeds_share_a_row(spec, tmp_path):
    swept = netc.sweep(spec, {"layers.hidden.units": [2, 3], "seed": [1, 2]}, tmp_path / "out")
    assert [list(v.settings.values()) for v in swept.variants] == [
        list(p) for p in ("21", "22", "31", "32")
    ]
    changes = {"layers.hidden.units": 3, "train.seed": 2}
    alone = netc.train(spec, tmp_path / "alone", overrides=changes)
    assert swept.variants[3].outcome.kept["train"] == alone.kept["train"]

    page = read_page(swept.page)
    head, *rows = cells(page["results"])
    pair = [history(variant.outcome.folder) for variant in swept.variants[2:]]
    losses = [found[-1]["train"]["loss"] for found in pair]
    assert [row[:3] for row in rows] == [
        ["layers.hidden.units=2", "2 finished", "17"],
        ["layers.hidden.units=3", "2 finished", "24"],
    ]
    expected = f"{statistics.mean(losses):.4g} ± {statistics.stdev(losses):.2g}"
    assert rows[1][head.index("train loss")] == expected
    assert f"units=3, epoch 3: {statistics.mean(losses):.4g}" in text(page["curves"])
    norm = sum(found[0]["gradients"]["hidden"] for found in pair) / 2
    assert f"units=3, hidden: {norm:.4g}" in text(page["gradients"])
    assert cells(page["what-differs"])[0] == ["", "layers.hidden.units"]
    assert netc.report(tmp_path / "out").outcomes == [v.outcome for v in swept.variants]


def test_failures_are_shown_and_lose_nothing(spec, tmp_path):
    arguments = ["train", str(spec), "-o", str(tmp_path / "out"), "--json"]
    result = CliRunner().invoke(app, [*arguments, "--sweep=train.optimizer.lr=1e30,<script>,0.1"])
    found = json.loads(result.stdout)
    statuses = [variant["outcome"]["status"] for variant in found["variants"]]
    assert (result.exit_code, statuses) == (1, ["diverged", "failed", "finished"])
    page = read_page(tmp_path / "out/report.html")
    assert [row[1] for row in cells(page["results"])[1:]] == statuses
    assert "<script>" in text(page["failures"]) and page["html"].find(".//script") is None
    for variant in found["variants"][:2]:
        assert "error[" in text(read_page(netc.report(variant["outcome"]["folder"]).page)["html"])


def test_resuming_skips_what_is_done_and_only_that(spec, tmp_path, monkeypatch):
    def sweep(seeds="1,2", **options):
        found = netc.sweep(spec, f"seed={seeds}", tmp_path / "out", resume=True, **options)
        return [(v.skipped, v.outcome.run, v.outcome.kept["epoch"]) for v in found.variants]

    def interrupted(run, *arguments):
        save(run, *arguments)
        if "seed=2" in str(run.folder):
            raise KeyboardInterrupt

    save = Run.save_last
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "save_last", interrupted)
        sweep()
    partial = netc.report(tmp_path / "out/seed=2")
    assert (partial.outcomes[0].status, partial.outcomes[0].kept["epoch"]) == ("unfinished", 1)
    assert {"Curves", "Gradients", "Confusion"} <= set(partial.sections)
    assert sweep() == [(True, 1, 3), (False, 1, 3)]
    assert sweep("1", epochs=4) == [(False, 1, 4)]
    assert sweep("1", overrides=["train.batch=6"]) == [(False, 2, 3)]  # another experiment
    earlier = netc.report([tmp_path / f"out/seed=1/runs/{n}" for n in (1, 2)], tmp_path)
    assert sorted(cells(read_page(earlier.page)["what-differs"])[0]) == [
        "",
        "--epochs",
        "train.batch",
    ]

    def refuse(*arguments, **options):
        raise netc.Error(netc.Diagnostic("bad-data", "no"))

    monkeypatch.setattr(sweeping, "train", refuse)
    (failed,) = netc.sweep(spec, "seed=1", tmp_path / "out", overrides=["train.batch=4"]).variants
    assert (failed.outcome.status, failed.outcome.kept) == ("failed", None)  # not run 2's figures


def test_resuming_trains_again_if_a_module_has_changed(write, tmp_path):
    def sweep(act):
        inner = {"inputs": {"x": {"type": "tensor", "shape": [3]}}, "layers": [act]}
        write(dump(inner), "inner.yaml")
        (variant,) = netc.sweep(spec, "seed=1", tmp_path / "out", resume=True).variants
        return variant.skipped, variant.outcome.run

    content = points(epochs=1) | {"modules": {"inner": {"spec": "inner.yaml"}}}
    content["layers"].insert(0, "inner")
    spec = write(dump(content))
    assert [sweep(act) for act in ("relu", "relu", "tanh")] == [(False, 1), (True, 1), (False, 2)]


def test_patience_counts_only_the_last_stages_epochs(write, tmp_path):
    content = points(best={"patience": 2}, stages=[{"epochs": 2}, {"epochs": 9}])
    network = compile_spec(write(dump(content)))

    def complete(*losses):
        stages = [1, 1, *[2] * len(losses)]
        pairs = zip(stages, (0.1, 0.2, *losses), strict=True)
        rows = [{"stage": stage, "val": {}, "train": {"loss": loss}} for stage, loss in pairs]
        return run_records._is_complete(network, {"history": rows, "best": 0})

    assert not complete(0.9, 0.8, 0.7)
    assert complete(0.7, 0.8, 0.9)


def test_a_report_reads_the_validation_rows_of_the_run_s_own_data(write, tmp_path):
    content = points(best={"max": "top1"})
    rows = content.pop("data")["rows"]
    table = write("\n".join(map(json.dumps, rows)), "rows.jsonl")
    spec = write(dump(content | {"data": {"split": {"val": 0.34, "test": 0.17}}}))
    trained = netc.train(spec, tmp_path / "out", data=table)
    found = netc.report(trained.folder)
    assert (found.outcomes[0].status, found.outcomes[0].kept) == ("finished", trained.kept)
    lead = f"{trained.kept['val']['top1']:.1%} of 4 examples"
    assert lead in text(read_page(found.page)["confusion"])

    shutil.move(table, tmp_path / "moved.jsonl")
    found = netc.report(trained.folder)
    assert "rows.jsonl does not exist" in found.notes[0] and "Confusion" not in found.sections
    moved = netc.report(trained.folder, data=tmp_path / "moved.jsonl")
    assert lead in text(read_page(moved.page)["confusion"])


def test_a_variants_record_may_have_no_format_and_not_a_newer_one(spec, tmp_path):
    def resumed(**changes):
        path.write_text(json.dumps(record | changes))
        return netc.sweep(spec, "seed=1", tmp_path / "out", resume=True)

    netc.sweep(spec, "seed=1", tmp_path / "out")
    record = json.loads((path := tmp_path / "out/seed=1/variant.json").read_text())
    assert record.pop("format") == 1
    assert resumed().variants[0].skipped
    assert refusal(resumed, format=2).code == "newer-format"

"""`train` and `evaluate`, through the command line."""

import hashlib
import json
import re

import numpy as np
import pytest

from monitor.cli import main
from monitor.domain.faults import FAULTS
from monitor.inference.diagnosis.fusion import compute_zone_votes, predict_and_fuse
from monitor.inference.models.file import load_model
from monitor.training import comparison

FAST_OPTIONS = {
    "shipped": "--members 2 --particles 3 --swarm-iterations 2 --iterations 15",
    "ann": "--iterations 25",
    "ann-pso": "--particles 3 --swarm-iterations 4 --swarm-steps 4",
    "bp": "--gases 7 --iterations 25",
    "rbf": "--gases 7 --head classes",
    "anfis": "--iterations 2",
}
ARCING_PPM = np.array([[600.0, 300, 30, 500, 450, 300, 2000]])


@pytest.fixture
def run_cli(capsys):
    """A function that runs a command, requires success, and returns its standard output."""

    def run_command(*arguments):
        exit_status = main([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        assert exit_status == 0, stderr
        return stdout

    return run_command


@pytest.fixture
def run_evaluate(run_cli):
    """A function that runs `evaluate`, and returns its results by name."""

    def get_results(*arguments):
        lines = run_cli("evaluate", *arguments, "--format=jsonl").splitlines()
        return {result["name"]: result for result in map(json.loads, lines)}

    return get_results


@pytest.mark.parametrize("preset", FAST_OPTIONS)
def test_every_preset_writes_a_usable_model(run_cli, labelled_file, tmp_path, preset):
    path = tmp_path / "model.json"
    stdout = run_cli("train", labelled_file, "-o", path, "--preset", preset, "--no-plot", *FAST_OPTIONS[preset].split())
    model = load_model(path)
    assert model.id in stdout
    assert model.metadata["scores"]["learner"]["accuracy"] > 85
    assert model.has_normal_class == (preset in ("bp", "rbf", "anfis"))
    assert [FAULTS[probabilities.argmax()] for probabilities in predict_and_fuse(ARCING_PPM, model)] == ["D2", "D2"]
    assert model.predict_probabilities(ARCING_PPM).sum() == pytest.approx(1)
    if model.has_normal_class:
        assert model.metadata["scores"]["learner"]["recall"]["N"] > 80


def test_training_is_reproducible_and_writes_metadata_and_a_plot(run_cli, labelled_file, tmp_path):
    def train_model(name, *extra_options):
        run_cli("train", labelled_file, "-o", tmp_path / name, "--preset=ann", "--iterations=3", *extra_options)
        return (tmp_path / name).read_bytes()

    first_content = train_model("a.json")
    assert train_model("b.json", "--no-plot") == first_content != train_model("b.json", "--no-plot", "--seed=1")
    assert (tmp_path / "a-convergence.png").read_bytes().startswith(b"\x89PNG")
    metadata = load_model(tmp_path / "a.json").metadata
    assert metadata["data"][0]["sha256"] == hashlib.sha256(labelled_file.read_bytes()).hexdigest()
    assert metadata["settings"]["iterations"] == 3
    assert str(labelled_file.parent).encode() not in first_content


def test_seven_gas_model_falls_back_to_zone_votes_without_co(run_cli, labelled_file, tmp_path):
    run_cli(
        "train", labelled_file, "-o", tmp_path / "m.json", "--preset=anfis", "--gases=7", "--iterations=1", "--no-plot"
    )
    ppm = ARCING_PPM * [1, 1, 1, 1, 1, np.nan, 1]
    learner_probabilities, fused_probabilities = predict_and_fuse(ppm, load_model(tmp_path / "m.json"))
    assert np.isnan(learner_probabilities).all()
    assert fused_probabilities == pytest.approx(compute_zone_votes(ppm))


def test_model_trained_without_discharges_still_gives_a_d2_verdict(run_cli, labelled_file, tmp_path):
    no_discharge_options = "--label=D1=", "--label=D2=", "--preset=ann", "--head=classes", "--iterations=20"
    assert "D1, D2" in run_cli("train", labelled_file, "-o", tmp_path / "m.json", "--no-plot", *no_discharge_options)
    learner_probabilities, fused_probabilities = predict_and_fuse(ARCING_PPM, load_model(tmp_path / "m.json"))
    assert (FAULTS[learner_probabilities.argmax()][0], FAULTS[fused_probabilities.argmax()]) == ("T", "D2")
    assert fused_probabilities.sum() == pytest.approx(1)


def test_custom_delimiters_and_label_spellings_give_the_same_scores(run_evaluate, labelled_file, tmp_path):
    text = labelled_file.read_text().replace(",", ";").replace(".", ",").replace("label", "Fault type")
    for code, spelling in {"PD": "Partial discharge", "D2": "ARCING", "T1": "t1", "T3": "6", "N": "Normal"}.items():
        text = text.replace(f";{code}\n", f";{spelling}\n")
    (tmp_path / "custom.csv").write_text(f"Our cases\n\n{text}1;2;3;4;5;6;7;\n1;2;3;4;5;6;7;DT\n1;;3;4;5;6;7;D1\n")
    custom_results = run_evaluate(tmp_path / "custom.csv", "--preset=rbf", "--label=6=T3", "--label=dt=")
    standard_results = run_evaluate(labelled_file, "--preset=rbf")
    assert {name: row["scores"] for name, row in custom_results.items()} == {
        name: row["scores"] for name, row in standard_results.items()
    }


def test_duplicates_of_test_rows_are_excluded_from_training(run_evaluate, tmp_path):
    """With random labels, a learner that can overfit must stay near chance, although each row occurs three times."""
    rng = np.random.default_rng(0)
    rows = [",".join([*map(str, ppm.round()), rng.choice(FAULTS)]) for ppm in rng.lognormal(6, 1, (80, 5))]
    for name, copy_count in ("twice.csv", 2), ("again.csv", 1):
        (tmp_path / name).write_text("\n".join(["h2,ch4,c2h6,c2h4,c2h2,label", *rows * copy_count]))
    overfitting_options = "--preset=rbf", "--spread=0.2", "--decay=0"
    result = run_evaluate(tmp_path / "twice.csv", "--also-train", tmp_path / "again.csv", *overfitting_options)["rbf"]
    assert result["loss"] < 0.05
    assert result["scores"]["accuracy"] < 35


def test_evaluate_prints_a_table_and_plots_confusion_matrices(run_cli, labelled_file, tmp_path):
    stdout = run_cli(
        "evaluate", labelled_file, "--preset=rbf", "--model=shipped", "--seeds=2", "--plot", tmp_path / "c.svg"
    )
    lines = stdout.splitlines()
    assert lines[0] == "72 faults and 12 samples with no fault, in 5 folds with each of 2 seeds."
    assert {"accuracy", "interval", *FAULTS, "N", "error", "covered", "iterations", "seconds"} < set(lines[2].split())
    assert all(name in stdout for name in ("rbf", "shipped model verdict", "duval_triangle_1", "rogers"))
    assert "duval_triangle_1" in (tmp_path / "c.svg").read_text()


def test_grid_and_swarm_sizes_evaluate_184_configurations(run_evaluate, labelled_file, monkeypatch):
    monkeypatch.setattr(comparison, "_NOISE_DRAW_COUNT", 1)
    fast_options = "--folds=2", "--iterations=1", "--swarm-iterations=2", "--swarm-steps=0"
    results = run_evaluate(labelled_file, "--grid", "--swarm-sizes", *fast_options)
    assert sum("iterations" in result for result in results.values()) == 184
    assert {"rogers-doernenburg oss radbas", "swarm of 40", "swarm of 120"} < set(results)


@pytest.mark.parametrize(
    ("csv_text", "arguments", "expected_message"),
    [
        ("h2,ch4,c2h6,c2h4,c2h2\n1,2,3,4,5", "train -o m.json", "--column label="),
        ("h2,ch4,c2h6,c2h4,c2h2,label\n1,2,3,4,5,3", "train -o m.json", "row 2: the label .3. is not one of"),
        ("h2,ch4,c2h6,c2h4,c2h2,label\n1,2,3,4,5,D1", "train -o m.json", "at least 10 distinct"),
        ("h2,ch4,c2h6,c2h4,c2h2,label\n1,2,3,4,5,N", "evaluate", "no fault types to classify"),
        ("h2,ch4,c2h6,c2h4,c2h2,label\n1,2,3,4,5,D1", "train -o m.json --gases 7", "all of .* CO2"),
        (
            "h2,ch4,c2h6,c2h4,c2h2,label" + "".join(f"\n{n},{n},{n},{n},{n},D1" for n in range(1, 20)),
            "evaluate --preset rbf --inputs percent",
            "nothing to learn",
        ),
        (None, "train -o cases.csv", "would overwrite"),
        (None, "train -o notes.txt", "is not a model file"),
        (None, "train -o absent/m.json", "cannot write"),
        (None, "train -o m.json --plot m.doc", "must end in"),
        (None, "train -o m.json --preset rbf --particles 40", "does not apply to rbf"),
        (None, "train -o m.json --preset anfis --inputs centroids-plus", "at most 7 inputs"),
        (None, "train -o m.json --preset ann --hidden 100,100", "another --trainer"),
        (None, "train -o m.json --label 1=X", "the type must be"),
        (None, "evaluate --by-source", "two sources"),
        (None, "evaluate --where site=north", "does not exist"),
        (None, "evaluate --model notes.txt", "not a usable model"),
    ],
)
def test_invalid_input_reports_the_cause_and_writes_no_file(
    labelled_file, tmp_path, monkeypatch, capsys, csv_text, arguments, expected_message
):
    monkeypatch.chdir(tmp_path)
    files = {"cases.csv": csv_text or labelled_file.read_text(), "notes.txt": "mine"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command, *options = arguments.split()
    assert main([command, "cases.csv", *options]) == 2
    assert re.search(expected_message, capsys.readouterr().err.splitlines()[-1])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize("value", ["0", "17", "2.5", "many"])
def test_invalid_number_reports_the_option_and_its_range(capsys, value):
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", "cases.csv", "--members", value])
    assert f"--members: must be an integer from 1 to 16, got '{value}'" in capsys.readouterr().err

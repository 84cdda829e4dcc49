"""Run as a script, this is what each process does in the first test."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from fruit_core.processes import child_process
from seed_perception.cli import main
from seed_perception.model_folder import CROPS, DETECTOR, SHIPPED
from seed_perception.training import session, team, trainer
from seed_perception.training.plan import REHEARSAL
from seed_perception.training.weights import read_tensors


def torchrun(folder, *arguments):
    command = [sys.executable, Path(__file__).with_name("loopback_torchrun.py"), *map(str, arguments)]
    options = {"cwd": folder, "env": os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}}
    with child_process(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as process:
        output = process.communicate(timeout=900)[0].decode()
    return process.returncode, output


def test_two_processes_learn_one_model_from_different_batches_and_resume(tmp_path):
    for rank in "01":
        (tmp_path / rank / "data/scenes").mkdir(parents=True)
        for name in ("fruitpose.json", "scenes/000000", "scenes/000001"):
            (tmp_path / rank / "data" / name).symlink_to(REHEARSAL[0] / name)
    status, output = torchrun(tmp_path, "--start-method=fork", "--run-path", __file__)
    assert status == 0, output
    assert output.count("Trained and exported") == 2, "once for each run that ended"
    assert json.loads((tmp_path / "0/report.json").read_text())["processes"] == 2
    assert {path.name for path in (tmp_path / "1").iterdir()} == {"data", "steps.json"}

    ours, theirs = (json.loads((tmp_path / rank / "steps.json").read_text()) for rank in "01")
    assert [step["done"] for step in ours] == [1, 2] * 4, "nothing is done twice after the break"
    for one, other in zip(ours, theirs, strict=True):
        assert one["loss"] != other["loss"]
        assert one["weights"] == other["weights"]
    for name in (DETECTOR.weights, CROPS.weights):
        resumed, unbroken = (read_tensors(tmp_path / "0" / run / name) for run in ("resumed", "unbroken"))
        torch.testing.assert_close(resumed, unbroken)
        assert any(not value.equal(unbroken[key]) for key, value in read_tensors(SHIPPED / name).items())


@pytest.mark.full
def test_the_documented_command_on_a_time_budget(tmp_path):
    train = ["--no-python", "seed-perception", "train", "model", "--init", "shipped", "--synthetic", REHEARSAL[0]]
    status, output = torchrun(tmp_path, *train, "--minutes", 0.05, "--batch-size", 2, "--rate", 0.1, "--json", "r.json")
    assert status == 0, output
    assert json.loads((tmp_path / "r.json").read_text())["crops"]["difference_from_pytorch"] < 1e-3
    assert main(["detect", str(REHEARSAL[0] / "scenes/000000/rgb/000000.jpg"), "--model", str(tmp_path / "model")]) == 0
    status, output = torchrun(tmp_path, *train, "--steps", 1)
    assert status and "seed-perception: model: was started with another" in output


def train_with_and_without_a_break():
    # A folder each, as on two machines.
    os.chdir(str(team.RANK))
    steps, step = [], session.Session.step

    def watched(run, batch):
        if len(steps) == 5 and not watched.broke:
            watched.broke = True
            raise KeyboardInterrupt
        loss = sum((losses := step(run, batch)).values()).item()
        weights = sum(value.double().abs().sum().item() for value in run._network.state_dict().values())
        steps.append({"done": run.done, "loss": loss, "weights": weights})
        return losses

    watched.broke, session.Session.step, session._CHECKPOINT_SECONDS = False, watched, 0
    # Exporting is slow, and is the leader's work alone.
    trainer.export_detector = trainer.export_crops = lambda *_: 0
    # torchrun's store remembers a group's addresses, so these three runs share one group.
    torch.distributed.init_process_group("gloo")
    torch.distributed.init_process_group = torch.distributed.destroy_process_group = lambda *_, **__: None
    options = ["--init=shipped", "--synthetic=data", "--steps=2", "--batch-size=2", "--crop-batch-size=4"]
    assert main(["train", "unbroken", *options]) == 0
    assert main(["train", "resumed", *options]) == 130
    assert main(["train", "resumed", *options, "--json", "report.json"]) == 0
    Path("steps.json").write_text(json.dumps(steps))


if __name__ == "__main__":
    train_with_and_without_a_break()

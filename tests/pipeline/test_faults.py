"""Bad settings, crashes and damaged files."""

import os
import re
import shutil
import signal
import subprocess

import pytest

pytestmark = pytest.mark.slow

POPULATIONS = "results/models/**/population.json"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--config", "sedes=[1]"], "Did you mean seeds?"),
        (["--config", "channels=[vq5]"], "does not split into 5 equal tokens"),
        (["--config", "validation_per_class=900"], "validation"),
    ],
)
def test_bad_settings_get_one_message_before_any_training(empty, arguments, cause):
    assert cause in empty.refusal("snakemake", "--cores", "4", *arguments)
    assert not empty.files("results/models/**/*.*")


def test_a_loss_that_turns_nan_leaves_no_checkpoint(empty):
    wild = "training={learning_rate: 1e30}"
    assert "learning_rate" in empty.refusal("snakemake", "--config", wild, "channels=[ae]")
    assert not empty.files("results/models/**/*.safetensors")


def test_the_same_command_finishes_after_each_kind_of_stop(empty, original):
    command = ["snakemake", "--cores", "1"]
    stops = [
        ("results/records", 1, os.killpg, signal.SIGINT),
        ("logs/download/*/*", 1, os.killpg, signal.SIGTERM),
        ("results/datasets/*/*.safetensors", 1, os.killpg, signal.SIGKILL),
        ("results/models/**/agent*.safetensors", 1, os.kill, signal.SIGKILL),
        (POPULATIONS, 2, os.killpg, signal.SIGINT),
        (POPULATIONS, 4, os.killpg, signal.SIGKILL),
        ("results/figures/*.pdf", 1, os.kill, signal.SIGKILL),
    ]
    finished = {}
    for pattern, count, send, stop in stops:
        run = empty.start(*command)
        empty.wait_for(run, pattern, count)
        send(run.pid, stop)
        output = run.communicate(timeout=60)[0]  # ends only when no process holds the pipe
        assert run.returncode != 0
        assert "Traceback" not in output and "lack of memory" not in output, output
        # A job is finished once Snakemake has seen it end. Its file may be there sooner.
        jobs = re.findall(r"output: (\S+population.json)\n.*\n +jobid: (\d+)", output)
        indexes = [empty / file for file, job in jobs if f"Finished jobid: {job} " in output]
        finished = {file: file.stat().st_mtime_ns for file in indexes} | finished
    empty.run(*command)
    assert len(finished) >= 3
    assert {file: file.stat().st_mtime_ns for file in finished} == finished
    assert empty.hashes() == original.hashes()


def test_a_second_run_is_refused(empty):
    first = empty.start("snakemake", "--cores", "1")
    empty.wait_for(first, "logs/download/*/*.log")
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        assert "Another run is working in this folder" in empty.refusal("snakemake")
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.communicate()


def test_a_full_disk_is_named_and_loses_nothing(built, original):
    for folder in ("models", "pairs", "collected", "drawings", "reports"):
        shutil.rmtree(built / "results" / folder)
    (built / "results/manifest.json").unlink()
    models = built / "results/models"
    models.mkdir()
    size = sum(file.stat().st_size for file in original.files("results/models/**/*.*"))
    # Room for whichever job comes first, which holds its files twice as it ends; not for all four.
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size * 3 // 4}", "tmpfs", models]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("Only root can mount a small disk.")
    try:
        assert "no room on the disk" in built.refusal("snakemake", "--cores", "1")
        finished = len(built.files(POPULATIONS))
        subprocess.run(["mount", "-o", f"remount,size={size * 4}", models], check=True)
        assert built.work("snakemake", "--cores", "1")["train"] == 4 - finished < 4
        assert built.hashes() == original.hashes()
    finally:
        subprocess.run(["umount", "--lazy", models], check=True)


def test_damaged_files_are_named_never_used_and_rebuilt_on_request(built, original):
    built.run("sha256sum", "--check", "--quiet", "results/SHA256SUMS")
    checkpoint = built.files("results/models/**/agent1.safetensors")[0]
    checkpoint.write_bytes(checkpoint.read_bytes()[:-10])
    (pairs,) = built.files(f"results/pairs/{'/'.join(checkpoint.parts[-6:-2])}/*")
    name = pairs.relative_to(built.folder)
    assert checkpoint.name in built.refusal("snakemake", name, "--force")

    (dataset,) = built.files("results/datasets/*/*")
    altered = bytearray(dataset.read_bytes())
    altered[-1] ^= 1
    dataset.write_bytes(altered)
    name = built.files("results/partitions/**/*.safetensors")[0].relative_to(built.folder)
    assert dataset.name in built.refusal("snakemake", name, "--force")

    (built / "results/report.html").unlink()
    output = built.run("isolect", "verify", exits=1)
    assert f"changed: {checkpoint.relative_to(built.folder)}" in output
    assert f"changed: {dataset.relative_to(built.folder)}" in output
    assert "missing: results/report.html" in output

    built.configure(scale="laptop")  # it is the recorded settings that count
    assert built.work("isolect", "verify", "--rebuild") == {"rebuild": 4}
    assert built.hashes() == original.hashes()


def test_a_result_that_no_figure_uses_is_rebuilt_or_left(built):
    built.run("snakemake", built.FIG5, "--config", "seeds=[1]", "channels=[ae]", "overlaps=[0.1]")
    built.run("snakemake", built.FIG5)
    before = built.hashes()
    (checkpoint,) = built.files("results/models/**/seed1/*/agent0.safetensors")
    checkpoint.write_bytes(b"damaged")
    built.run("isolect", "verify", "--rebuild")
    assert built.hashes() == before

    checkpoint.write_bytes(b"damaged")
    built.edit_code("training/population.py")
    built.env["PYTHONPATH"] = str(built / "src")
    assert "code has changed" in built.run("isolect", "verify", "--rebuild", exits=1)
    assert checkpoint.read_bytes() == b"damaged"

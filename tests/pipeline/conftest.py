"""A tiny project, built once; each test works in a copy of it."""

import glob
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

import pytest
import yaml

from isolect.pipeline import catalog
from isolect.pipeline.keys import PACKAGE
from isolect.pipeline.project import TEMPLATE, init_project

TINY = {"scale": "smoke", "channels": ["ae", "vq32"], "figures": ["fig5"], "claims": False}


class Project:
    """Runs commands as a user in that folder would."""

    FIG5 = "results/figures/fig5_mnist.pdf"

    def __init__(self, folder):
        self.folder = folder
        self.prefix = []
        outside = ("ISOLECT_DATA", "DVC_STAGE")
        self.env = {name: value for name, value in os.environ.items() if name not in outside}
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "CUDA_VISIBLE_DEVICES": "",  # only a CPU repeats its bytes
            "DVC_SITE_CACHE_DIR": str(folder.parent / "dvc-site-cache"),
        }

    @classmethod
    def new(cls, folder, **settings):
        init_project(folder)
        project = cls(folder)
        project.configure(**settings)
        return project

    def __truediv__(self, name):
        return self.folder / name

    def configure(self, **changes):
        (self / "config.yaml").write_text(yaml.safe_dump(TINY | changes))

    def start(self, *command):
        return subprocess.Popen(
            [*self.prefix, *map(str, command)],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell starts background jobs, such as these tests, deaf to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def run(self, *command, exits=0):
        process = self.start(*command)
        try:
            output = process.communicate(timeout=900)[0]
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        output = re.sub(r"(?s)SNAKEMAKE\n=+.*?\n\n", "", output)
        assert process.returncode == exits, output
        assert not re.search("Traceback|DeprecationWarning|resource_tracker", output), output
        return output

    def refusal(self, *command):
        """The one message with which the command fails."""
        output = self.run(*command, exits=1)
        errors = [line for line in output.splitlines() if line.startswith("Error: ")]
        assert len(errors) == 1, output
        return errors[0]

    def work(self, *command):
        """Run the command, and count the jobs that it ran by their logs."""
        shutil.rmtree(self / "logs", ignore_errors=True)
        copies = self.run(*command).count("Wrote results/")
        return self.jobs() + Counter(copy=copies)

    def jobs(self):
        logs = (self / "logs").rglob("*.log")
        return Counter(log.relative_to(self / "logs").parts[0] for log in logs)

    def planned(self, *arguments):
        """The jobs of a dry run."""
        lines = self.run("snakemake", *arguments, "--dry-run").splitlines()
        starts = [line.split() for line in lines if line.startswith(("rule ", "localrule "))]
        jobs = Counter(words[1].removesuffix(":") for words in starts)
        jobs.pop("all", None)
        return jobs

    def files(self, pattern):
        # Unlike Path.glob, this passes over a folder that a running job has just removed.
        names = glob.glob(pattern, root_dir=self.folder, recursive=True)  # noqa: PTH207
        return sorted(self / name for name in names)

    def wait_for(self, process, pattern, count=1):
        while len(self.files(pattern)) < count:
            assert process.poll() is None, process.communicate()[0]
            time.sleep(0.005)

    def hashes(self):
        return {
            file.relative_to(self.folder).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
            for file in self.files("results/**/*")
            if file.is_file()
        }

    def add_rules(self, text):
        with (self / "Snakefile").open("a") as file:
            file.write("\n\n" + textwrap.dedent(text))

    def edit_code(self, module, addition="EDITED = True"):
        """Change a module in a copy of the package, which the project then uses as a checkout."""
        if not (self / "src").exists():
            shutil.copytree(PACKAGE, self / "src/isolect")
            shutil.copytree(TEMPLATE / "workflow", self / "workflow")
        with (self / "src/isolect" / module).open("a") as file:
            file.write(f"\n{addition}\n")


@pytest.fixture(scope="session")
def projects():
    return Project


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Built from nothing through DVC, on four cores. Tests leave it as it is."""
    project = Project.new(tmp_path_factory.mktemp("original") / "project")
    project.run("dvc", "repro")
    return project


@pytest.fixture
def built(original, tmp_path):
    shutil.copytree(original.folder, tmp_path / "a copy")
    return Project(tmp_path / "a copy")


@pytest.fixture
def empty(tmp_path):
    return Project.new(tmp_path / "project")


@pytest.fixture(scope="session")
def everything(original, tmp_path_factory):
    """Every figure, at smoke scale."""
    project = Project(tmp_path_factory.mktemp("everything") / "project")
    shutil.copytree(original.folder, project.folder)
    figures = [figure.name for figure in catalog.FIGURES if figure.name != "commnet_own"]
    project.configure(figures=figures, claims=True, channels=["ae", "vq1", "vq32"])
    project.run("snakemake")
    return project

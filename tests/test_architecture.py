import re
import subprocess
import sys
from pathlib import Path

import isolect

PACKAGE = Path(isolect.__file__).parent
ORDER = [
    *("errors", "settings", "storage", "tables", "data", "channels", "agents", "training"),
    *("evaluation", "translation", "commnet", "claims", "figures", "manifest"),
    *("pipeline", "experiments", "provenance", "cli"),
]


def imports():
    for file in PACKAGE.rglob("*.py"):
        owner = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        owner = "manifest" if file == PACKAGE / "provenance/manifest.py" else owner
        text = re.sub(
            r"isolect.provenance(.| import )manifest", "isolect.manifest", file.read_text()
        )
        for module in re.findall(r"^\s*(?:from|import) ([\w.]+)", text, re.MULTILINE):
            if owner in ORDER:
                yield owner, module.split("."), file.name


def test_imports_point_up_the_list():
    inner = [
        (owner, parts[1], file)
        for owner, parts, file in imports()
        if parts[0] == "isolect" and parts[1:] and parts[1] != "accelerators"
    ]
    assert len(inner) > 100
    assert [found for found in inner if ORDER.index(found[1]) > ORDER.index(found[0])] == []


def test_only_the_pipeline_knows_of_workflow_tools():
    users = {owner for owner, parts, _ in imports() if parts[0] in ("snakemake", "dvc", "yaml")}
    assert "pipeline" in users and users <= {"pipeline", "provenance", "cli"}


def test_importing_the_package_and_partitioning_load_no_torch():
    code = "import sys, isolect; isolect.overlap_partition; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_every_public_name_loads():
    assert all(callable(getattr(isolect, name)) for name in isolect.__all__)

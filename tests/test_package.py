import ast
import subprocess
import sys
import zipfile

from helpers import ROOT, copy_of_checkout


def test_importing_the_package_and_its_command_line_leaves_torch_alone():
    code = "import sys, amp_isaac.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_file_parses_on_python_3_8():
    paths = list(ROOT.glob("amp_isaac/**/*.py"))
    assert len(paths) > 50
    for path in paths:
        ast.parse(path.read_text("utf-8"), str(path), feature_version=(3, 8))


def test_the_wheel_holds_the_data_and_runs_away_from_the_checkout(tmp_path):
    source = copy_of_checkout(tmp_path / "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall("site")
    data = [p for top in ("cfg", "assets", "motions") for p in (source / top).rglob("*.*")]
    assert {f"amp_isaac/{path.relative_to(source).as_posix()}" for path in data} <= names

    code = (
        "import sys; sys.path.insert(0, 'site')\n"
        "from amp_isaac import files; from amp_isaac.cli.main import main\n"
        "assert 'site' in files.MOTIONS.parts\n"
        "assert main(['train', '--headless', 'num_envs=2', 'max_iterations=1']) == 0\n"
        "assert main(['play', 'humanoid_walk', '--seconds', '0.1']) == 0\n"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

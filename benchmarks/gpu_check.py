"""Checks and times amp_isaac on this machine's GPU, and writes one file of results to send back.

    python benchmarks/gpu_check.py [--output gpu_results.json] [settings for every training ...]

On each engine that is installed it runs the contract, trains the default walk with each learner,
resumes it, and benchmarks with CUDA graphs and without. The file names no path, user or host.
"""

import argparse
import importlib.metadata
import json
import platform
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from amp_isaac.isaac_import import import_isaac_gym

HAS_ISAAC_GYM = import_isaac_gym() is None

import torch  # noqa: E402

from amp_isaac.engines.cuda import torch_problem, warp_problem  # noqa: E402
from amp_isaac.learn.learners import learner_names  # noqa: E402

STEP_SECONDS = 600  # A step that takes this long is taken to hang.
RESUMED_ITERATIONS = 10
FALLBACK = "without CUDA graphs"
PACKAGES = ("amp-isaac", "torch", "mujoco", "mujoco-warp", "warp-lang", "rl-games")


class StepFailed(Exception):
    pass


def command(folder, *arguments):
    """Run `amp-isaac`, and return its standard output. Falling back to eager calls fails it."""
    line = [sys.executable, "-m", "amp_isaac", *arguments]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=STEP_SECONDS)
    printed = (done.stdout + done.stderr).splitlines()
    problems = printed[-30:] if done.returncode else [x for x in printed if FALLBACK in x]
    if done.returncode or problems:
        raise StepFailed("\n".join(problems))
    return done.stdout


def logged(folder, run):
    lines = Path(folder, "runs", run, "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def contract(folder, engine, devices):
    command(folder, "doctor", "--engine", engine, *devices)
    return {}


def walk(folder, run, settings):
    """Train with the defaults, and judge the result in accurate physics."""
    start = time.perf_counter()
    command(folder, "train", "--headless", f"experiment={run}", *settings)
    seconds, rows = time.perf_counter() - start, logged(folder, run)
    played = ["eval", f"runs/{run}/nn/best.pth", "--json", "engine.physics_hz=960"]
    scores = json.loads(command(folder, *played))
    figures = {
        "command_seconds": seconds,
        "samples": rows[-1]["samples"],
        "samples_per_second": rows[-1]["samples_per_second"],
        **{name: scores[name] for name in ("survival", "pose_error_m")},
    }
    if not scores["learned"]:
        raise StepFailed(f"{scores['verdict']} {figures}")
    return figures


def resume(folder, run, devices):
    before = logged(folder, run)
    more = RESUMED_ITERATIONS * (before[-1]["samples"] - before[-2]["samples"])
    budget = f"max_samples={before[-1]['samples'] + more}"
    command(folder, "train", "--headless", f"checkpoint=runs/{run}/nn/last.pth", budget, *devices)
    then, now = before[-1]["eval/survival"], logged(folder, run)[-1]["eval/survival"]
    if now < then - 0.2:
        raise StepFailed(f"survival fell from {then} to {now}")
    return {"survival": now}


def bench(folder, settings):
    return json.loads(command(folder, "bench", "--json", *settings))


def engines(device):
    """Return the devices to use with each engine that can run here."""
    found = {}
    if HAS_ISAAC_GYM:
        found["isaac_gym"] = [f"sim_device={device}"]
    if sys.version_info >= (3, 11):
        found["mujoco"] = [f"rl_device={device}"]
        if device != "cpu" and not warp_problem(torch.device(device)):
            found["mujoco_warp"] = [f"sim_device={device}"]
    return found


def steps(device, settings):
    for engine, devices in engines(device).items():
        chosen = [f"engine={engine}", *devices, *settings]
        yield f"{engine}: contract", contract, (engine, devices)
        for learner in learner_names():
            run = f"{engine}_{learner}"
            yield f"{engine}: walk with {learner}", walk, (run, [*chosen, f"learner={learner}"])
            yield f"{engine}: resume with {learner}", resume, (run, devices)
        yield f"{engine}: bench", bench, (chosen,)
    yield f"{engine}: bench, eager", bench, ([*chosen, "train.cuda_graphs=False"],)


def machine(device):
    installed = {each.name.replace("_", "-"): each for each in importlib.metadata.distributions()}
    facts = {name: installed[name].version for name in PACKAGES if name in installed}
    facts.update(python=platform.python_version(), system=platform.platform())
    facts["cpu_threads"] = torch.get_num_threads()
    if device != "cpu":
        facts["card"] = torch.cuda.get_device_name(device)
        facts["warp_problem"] = warp_problem(torch.device(device))
        if shutil.which("nvidia-smi"):
            query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
            facts["driver"] = subprocess.run(query, capture_output=True, text=True).stdout.split()
    return facts


def without_paths(text, folder):
    for path in (folder, Path(__file__).resolve().parents[1], sys.prefix, Path.home()):
        text = text.replace(str(path), "...")
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path("gpu_results.json"))
    parser.add_argument("--device", default="cuda:0", help="cpu tries this script itself")
    options, settings = parser.parse_known_args()
    if options.device != "cpu" and torch_problem():
        sys.exit(f"error: this needs a GPU, and {torch_problem()}")
    results = {"machine": machine(options.device), "steps": {}}
    with TemporaryDirectory() as folder:
        for name, step, arguments in steps(options.device, settings):
            start = time.perf_counter()
            try:
                result = {"passed": True, **step(folder, *arguments)}
            except (StepFailed, OSError, subprocess.TimeoutExpired) as error:
                result = {"passed": False, "error": without_paths(str(error), folder)}
            results["steps"][name] = {**result, "seconds": time.perf_counter() - start}
            options.output.write_text(json.dumps(results, indent=2))
            print("ok    " if result["passed"] else "FAILED", name, result.get("error", ""))
    print(f"Wrote {options.output}")
    sys.exit(not all(step["passed"] for step in results["steps"].values()))


if __name__ == "__main__":
    main()

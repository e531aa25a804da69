#!/usr/bin/env python3
"""`optimize` with the tuner and 100 candidates, against 200 trials of Optuna's TPE.

    cargo build --release && pip install optuna && benches/tuner.py
"""
import random
import runpy
import statistics
from pathlib import Path

import optuna

from scratch import Scratch
from tuner_problems import PROBLEMS

OUR_SEEDS, THEIR_SEEDS = 5, 11
SETTINGS = """gate = []
[[metric]]
run = ["python3", "-S", "measure.py"]
direction = "min"
exact = true
min_gain = 0
"""


def marked(dimension, rng):
    """A random start, as a literal for the tuner."""
    if isinstance(dimension, list):
        return f'"{rng.choice(dimension)}" # ascender:tune one-of ' + " ".join(f'"{it}"' for it in dimension)
    low, high = dimension
    return f"{rng.randint(low, high) if isinstance(low, int) else rng.uniform(low, high)} # ascender:tune {low}..{high}"


def ours(name, seed):
    (function, dimensions), rng = PROBLEMS[name], random.Random(seed)
    names = ", ".join(f"x{index}" for index in range(len(dimensions)))
    files = {
        "ascender.toml": SETTINGS,
        "problems.py": Path(__file__).with_name("tuner_problems.py").read_text(),
        "point.py": "".join(f"x{index} = {marked(it, rng)}\n" for index, it in enumerate(dimensions)) + f"point = {names}\n",
        "measure.py": f"import point, problems\nprint(problems.PROBLEMS[{name!r}][0](*point.point))\n",
    }
    with Scratch(files, tools=["python3"]) as product:
        product.ascender("init")
        if product.ascender("optimize", "Tune", "--candidates", "4", "--generations", "25", exits=(0, 1))["changes"]:
            product.ascender("change", "apply")
        return function(*runpy.run_path(product.root / "point.py")["point"])


def theirs(name, seed):
    function, dimensions = PROBLEMS[name]

    def suggest(trial, key, dimension):
        if isinstance(dimension, list):
            return trial.suggest_categorical(key, dimension)
        return (trial.suggest_int if isinstance(dimension[0], int) else trial.suggest_float)(key, *dimension)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(lambda trial: function(*(suggest(trial, str(key), it) for key, it in enumerate(dimensions))), 200)
    return study.best_value


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print(f"| Problem | Dimensions | Tuner, 100 | Optuna {optuna.__version__} TPE, 200 | Reached |\n|---|---|---|---|---|")
    reached = 0
    for name, (_, dimensions) in PROBLEMS.items():
        our = statistics.median(ours(name, seed) for seed in range(OUR_SEEDS))
        their = statistics.median(theirs(name, seed) for seed in range(THEIR_SEEDS))
        reached += our <= their
        print(f"| {name} | {len(dimensions)} | {our:.6g} | {their:.6g} | {'yes' if our <= their else 'no'} |", flush=True)
    print(f"Reached on {reached} of {len(PROBLEMS)}.")

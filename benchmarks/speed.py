"""Time itl-gym beside its peers, for docs/speed.md. It needs the `benchmarks` extra and a quiet machine.

python benchmarks/speed.py [PART]...
"""

import argparse
import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", NUMBA_NUM_THREADS="1")

import costs
import learning_races
import pandas as pd
import planning_races
import stepping_races

from itl_gym.cli.terminal import show


def results_of(module):
    return lambda: pd.DataFrame([race.result() for race in module.races()])


PARTS = {
    "planning": results_of(planning_races),
    "stepping": results_of(stepping_races),
    "learning": results_of(learning_races),
    "sampler": costs.sampler,
    "default-fit": costs.default_fit,
    "start-up": costs.start_up,
    "agents": costs.agents,
    "commands": costs.commands,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    for name in parser.parse_args().parts or PARTS:
        show(PARTS[name](), title=name)

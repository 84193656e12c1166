"""Measure how good the default agent's answers are, for docs/results.md.

    python benchmarks/quality.py [STUDY]... [--quick] [--datasets N]

The defaults were tuned on worlds and seeds from 100 to 1999. Every study here uses those from 5000 up.
"""

import argparse

import fooling
import harder_fooling
import pandas as pd
import safety
import studies
import textbook
import unseen
import verdicts
from joblib import Parallel, delayed

from itl_gym.cli.terminal import show

STUDIES = {
    "safe": safety.SafeImprovement(safety.STANDARD | textbook.TUNED_ON),
    "unseen": safety.SafeImprovement(unseen.FAMILIES),
    "habits": safety.Habits(),
    "naming": safety.Naming(),
    "rewards": safety.RareRewards(),
    "random": studies.FromTheLog("random"),
    "garnet": studies.FromTheLog("garnet"),
    "endless": studies.FromTheLog("endless"),
    "expert": studies.ExpertGiven(),
    "grids": studies.Grids(),
    "sepsis": studies.Sepsis(),
    "verdict-markov": verdicts.Verdicts(fooling.MARKOV),
    "verdict-hidden": verdicts.Verdicts(fooling.HIDDEN),
    "verdict-harder": verdicts.Verdicts(harder_fooling.FAMILIES),
    "verdict-textbook": verdicts.Verdicts(verdicts.in_full_view(safety.STANDARD | textbook.TUNED_ON | unseen.FAMILIES)),
    "verdict-sepsis": verdicts.Verdicts({"ICU-Sepsis": verdicts.icu_sepsis}, (100, 1000, 10_000), datasets=10),
    "verdict-clicks": verdicts.ShuffledClicks(),
    "suite": studies.Suite(),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"{', '.join(STUDIES)}; all by default")
    parser.add_argument("--datasets", type=int, help="datasets for each cell, in place of the study's own number")
    parser.add_argument("--quick", action="store_true", help="a fifth of each study's datasets")
    parser.add_argument("--seed", type=int, default=5000, help="the first seed")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--out", help="a folder for every run's figures, as CSV")
    options = parser.parse_args()
    for name in options.studies or STUDIES:
        study = STUDIES[name]
        seeds = range(options.seed, options.seed + (options.datasets or study.datasets // (5 if options.quick else 1)))
        jobs = (delayed(study.run)(seed, **cell) for seed in seeds for cell in study.cells)
        runs = pd.DataFrame(Parallel(options.jobs)(jobs))
        runs = pd.concat([pd.DataFrame(study.cells * len(seeds)), runs], axis=1)
        if options.out:
            runs.to_csv(f"{options.out}/{name}.csv", index=False)
        for title, table in study.summarise(runs).items():
            show(table, title=f"{name}: {title}")

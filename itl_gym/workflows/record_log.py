"""Recording a log from names, and writing it."""

from pathlib import Path

from itl_gym.core import Dataset
from itl_gym.evaluation.recording import record
from itl_gym.io.csv_files import write_csv
from itl_gym.io.logs import dataset_frame
from itl_gym.io.minari import to_minari
from itl_gym.io.saved import save
from itl_gym.workflows.specs import make_behaviour, make_world


def record_log(
    env: str, behaviour: str | None, *, episodes: int, seed: int, out: Path | None = None, minari: str | None = None
) -> tuple[Dataset, str]:
    """Write a new log to a `.csv` or `.npz` file, to Minari, or to both. Returns it, and says what made it."""
    if out and out.suffix.lower() not in (".csv", ".npz"):
        raise ValueError(f"the name of {out} must end in .csv, for a table, or .npz, for a saved dataset")
    if out and behaviour and out.resolve() == Path(behaviour).resolve():
        raise ValueError(f"writing {out} would overwrite the behaviour; choose another file")
    world = make_world(env)
    logging = make_behaviour(behaviour, world)
    dataset = record(world.env, logging.policy, episodes=episodes, seed=seed, max_steps=world.horizon)
    source = f"{logging.label} on {world.label}"
    if minari:
        to_minari(dataset, minari, world.env, algorithm_name=logging.label, description=f"Episodes of {source}.")
    if out and out.suffix.lower() == ".csv":
        write_csv(dataset_frame(dataset, world.task), out)
    elif out:
        save(dataset, out)
    return dataset, source

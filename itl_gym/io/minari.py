"""Datasets to and from Minari, the Farama Foundation's format for offline data."""

import json
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.spaces import Discrete

from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Array
from itl_gym.core.foreign import discrete_spaces
from itl_gym.io.atomic import PathLike
from itl_gym.io.endings import evident_terminals, start_distribution
from itl_gym.io.limits import MAX_ROWS, check_shape, check_size, require_extra

_MODULES = ("minari", "h5py", "PIL")
_STEP_COLUMNS = ("actions", "rewards", "terminations", "truncations")


def to_minari(dataset: Dataset, dataset_id: str, env_or_task: Env[Any, Any] | Task, **metadata: Any) -> Any:
    """Write a dataset to Minari's local store, and return the `MinariDataset`.

    An environment's spec is stored too, so that Minari can rebuild it. `metadata`, such as `author` and
    `description`, goes to `minari.create_dataset_from_buffers`.
    """
    require_extra("minari", *_MODULES)
    import minari
    from minari.data_collector import EpisodeBuffer

    if isinstance(env_or_task, Task):
        env, task = None, env_or_task
    else:
        shape, offsets = discrete_spaces(env_or_task)
        env, task = env_or_task.spec and env_or_task, Task(*shape, offsets=offsets)
    if not len(dataset):
        raise ValueError("the dataset has no transitions")
    rewards = _rewards(dataset, task)
    first_state, first_action = task.offsets
    buffers = [
        EpisodeBuffer(
            observations=np.append(dataset.states[rows], dataset.next_states[rows[-1]]) + first_state,
            actions=dataset.actions[rows] + first_action,
            rewards=rewards[rows],
            terminations=dataset.terminated[rows],
            # Minari's episodes all stop with a flag.
            truncations=dataset.truncated[rows] | (rows == rows[-1]) & ~dataset.terminated[rows],
            infos={},
        )
        for rows in _trajectories(dataset)
    ]
    folder = _folder(dataset_id)
    if not folder.is_absolute():
        raise ValueError("Minari cannot write to a relative MINARI_DATASETS_PATH; make it absolute")
    if folder.exists():
        raise ValueError(f"the Minari dataset {dataset_id} exists already; choose another name or version")
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about optional metadata
            return minari.create_dataset_from_buffers(
                dataset_id,
                buffers,
                env=env,
                observation_space=Discrete(task.n_states, start=first_state),
                action_space=Discrete(task.n_actions, start=first_action),
                **metadata,
            )
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # half a dataset would block its name
        raise


def from_minari(dataset_id_or_path: PathLike, *, discount: float = 0.95) -> tuple[Dataset, Task]:
    """Return a local Minari dataset with Discrete spaces, and a task whose rewards are left to estimate.

    The environment that the dataset names is never built or imported, and nothing is downloaded.
    """
    require_extra("minari", *_MODULES)
    name = os.fspath(dataset_id_or_path)
    folder = Path(name) if Path(name).is_dir() or not isinstance(dataset_id_or_path, str) else _folder(name)
    folder = folder / "data" if (folder / "data").is_dir() else folder
    if not (folder / "metadata.json").is_file():
        raise ValueError(f"there is no Minari dataset in {folder}")
    try:
        spaces, episodes = _read(folder, name)
    except (OSError, LookupError, TypeError, AssertionError, json.JSONDecodeError) as error:
        raise ValueError(f"the Minari dataset {name} is cut short or damaged") from error
    (n_states, first_state), (n_actions, first_action) = spaces

    observations, actions, rewards, terminated, truncated = (
        np.concatenate([episode[key] for episode in episodes]) for key in ("observations", *_STEP_COLUMNS)
    )
    states = _numbered(observations, first_state, n_states, f"an observation in {name}")
    numbers = np.repeat(np.arange(len(episodes)), [len(episode["actions"]) for episode in episodes])
    rows = np.arange(len(numbers)) + numbers  # each episode has one more observation than steps
    dataset = Dataset.from_arrays(
        states[rows],
        _numbered(actions, first_action, n_actions, f"an action in {name}"),
        states[rows + 1],
        rewards=rewards,
        episodes=numbers,
        terminated=terminated,
        truncated=truncated,
    )
    task = Task(
        n_states,
        n_actions,
        discount=discount,
        initial=start_distribution(dataset.states, numbers, n_states),
        terminal=evident_terminals(dataset, n_states),
        offsets=(first_state, first_action),
    )
    return dataset, task


def _folder(dataset_id: str) -> Path:
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.storage import get_dataset_path

    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError):  # the latter when there is no version
        raise ValueError(f"{dataset_id!r} is not a Minari id, such as 'clinic/visits-v0'") from None
    return get_dataset_path(dataset_id)


def _rewards(dataset: Dataset, task: Task) -> Array:
    pairs, successors = dataset.steps(task)
    if dataset.rewards is not None:
        return dataset.rewards
    if task.rewards is None:
        raise ValueError("Minari needs a reward for every step, and neither the dataset nor the task has any")
    return task.rewards.pair.ravel()[pairs] + task.rewards.on_arrival(pairs, successors)


def _trajectories(dataset: Dataset) -> list[Array]:
    """Return the rows of each episode, split at gaps, since Minari stores each state only once."""
    order = np.argsort(dataset.episodes, kind="stable")
    before, after = order[:-1], order[1:]
    breaks = (dataset.terminated | dataset.truncated)[before]
    breaks |= dataset.episodes[before] != dataset.episodes[after]
    breaks |= dataset.next_states[before] != dataset.states[after]
    return np.split(order, np.flatnonzero(breaks) + 1)


def _read(folder: Path, name: str) -> tuple[list[tuple[int, int]], list[dict[str, Array]]]:
    """Return the size and first value of both spaces, and the episodes that have steps."""
    from minari.dataset.minari_storage import MinariStorage

    metadata = MinariStorage.read_raw_metadata(folder)
    spaces = []
    for key in ("observation_space", "action_space"):
        # Minari would call gym.make on the stored spec to find a missing space, which can import anything.
        if key not in metadata:
            raise ValueError(f"the Minari dataset {name} does not state its {key}")
        if (space := json.loads(metadata[key]))["type"] != "Discrete":
            raise ValueError(f"the {key} of {name} is {space['type']!r}, but it must be Discrete")
        spaces.append((int(space["n"]), int(space["start"])))
    check_shape(name, spaces[0][0], spaces[1][0])
    check_size(name, max(metadata["total_steps"], metadata["total_episodes"]), MAX_ROWS, "steps")
    if metadata["data_format"] != "hdf5":
        require_extra("parquet", "pyarrow")

    episodes = []
    for number, episode in enumerate(MinariStorage.read(folder).get_episodes(range(metadata["total_episodes"]))):
        steps = len(episode["actions"])
        for key, size in (("observations", steps + 1), *((key, steps) for key in _STEP_COLUMNS)):
            if np.shape(episode[key]) != (size,):
                raise ValueError(
                    f"episode {number} of {name} has {steps} actions, but {key} of shape {np.shape(episode[key])}"
                )
        if np.any(episode["terminations"][:-1]) or np.any(episode["truncations"][:-1]):
            raise ValueError(f"episode {number} of {name} goes on after it is terminated or truncated")
        if steps:
            episodes.append(episode)
    if not episodes:
        raise ValueError(f"the Minari dataset {name} has no steps")
    return spaces, episodes


def _numbered(values: Array, first: int, size: int, what: str) -> Array:
    if (bad := ~np.isin(values, np.arange(first, first + size))).any():
        raise ValueError(f"{what} is {values[bad.argmax()]}, outside its space of {first} to {first + size - 1}")
    return values.astype(np.int64) - first

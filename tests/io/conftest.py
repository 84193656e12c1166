import pytest

from itl_gym.io.logs import read_log


@pytest.fixture
def write(tmp_path):
    """Write a file whose lines are given apart by " / ", and return its path."""

    def write(text, name="log.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes((text.replace(" / ", "\n") + "\n").encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def read(write):
    return lambda text, **options: read_log(write(text), **options)


@pytest.fixture(scope="session")
def steps():
    """Return a log's transitions as `state action next_state`, then any reward, then `end` or `cut`."""

    def steps(log):
        data, task = log.dataset, log.task
        return [
            f"{task.state_name(data.states[i])} {task.action_name(data.actions[i])}"
            f" {task.state_name(data.next_states[i])}"
            + ("" if data.rewards is None else f" {data.rewards[i]:g}")
            + " end" * int(data.terminated[i])
            + " cut" * int(data.truncated[i])
            for i in range(len(data))
        ]

    return steps

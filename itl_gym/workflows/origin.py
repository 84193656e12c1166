"""A note, saved with a policy, of the fit that chose it. With it `evaluate` can give the verdict that `fit` gave."""

import hashlib
import re
from typing import NamedTuple

from itl_gym.core import Dataset
from itl_gym.workflows.specs import AGENTS
from itl_gym.workflows.specs.syntax import parse

_FORM = re.compile(r"log ([0-9a-f]{12}), seed ([0-9]{1,30}), threshold (0\.[0-9]{1,20}), agent (.{1,500})", re.DOTALL)


class Origin(NamedTuple):
    """The fingerprint of the log, and the settings that shaped the policy."""

    log: str
    seed: int
    threshold: float
    agent: str

    def __str__(self) -> str:
        return f"log {self.log}, seed {self.seed}, threshold {self.threshold}, agent {self.agent}"

    @classmethod
    def read(cls, text: str | None) -> "Origin | None":
        match = _FORM.fullmatch(text or "")
        return match and cls(match[1], int(match[2]), float(match[3]), match[4])

    @property
    def built_in_agent(self) -> str:
        """The agent, if it is one of ours. A file must not be able to name code to run."""
        if self.agent.partition("(")[0] not in AGENTS or parse(self.agent)[0] not in AGENTS:
            raise ValueError(
                f"this policy was chosen from this same log by the agent {self.agent!r}; give that agent as --agent, so"
                " that the verdict can allow for the choice"
            )
        return self.agent


def fingerprint(dataset: Dataset) -> str:
    """Return a short hash of a log's steps. It leaves out the rewards, whose units change nothing of who saw what."""
    steps = (dataset.states, dataset.actions, dataset.next_states)
    return hashlib.sha256(b"".join(column.astype("<i8").tobytes() for column in steps)).hexdigest()[:12]

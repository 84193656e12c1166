"""Recording, rollouts, metrics, and the verdict from a log."""

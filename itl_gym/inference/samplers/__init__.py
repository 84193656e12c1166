"""Ways to draw from a posterior. Each makes pools of models, which `run` solves and collects."""

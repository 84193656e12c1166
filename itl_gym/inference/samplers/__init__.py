"""Ways to draw models from a posterior. `itl_gym.inference.fitting` chooses between them."""

"""Scripts that run a local model's cell in the toolkit that its preset imitates."""

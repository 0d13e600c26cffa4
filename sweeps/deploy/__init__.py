"""A cell's settings, for the toolkit that its preset imitates."""

from sweeps.deploy.toolkits import caveat

__all__ = ["caveat"]

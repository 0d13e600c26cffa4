"""Sentences about a sweep, which the terminal, the page and a paper's caption share."""

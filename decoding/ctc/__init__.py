"""Searching the frames of a CTC model, with or without a word n-gram model."""

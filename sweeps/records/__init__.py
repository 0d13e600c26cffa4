"""The types that the steps of a sweep hand to each other, from the test set to the summary."""

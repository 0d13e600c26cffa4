"""A summary, shown to people: in the terminal, as tables and plots, and as one HTML page."""

"""The command line: Hydra's application, and how every command starts and ends."""

"""Measurements beside other toolkits. Not part of the installed package."""

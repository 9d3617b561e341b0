"""Turns a crontab into command jobs, and the settings that name their programs."""

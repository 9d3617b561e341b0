"""The vocabulary: commands, events, public records, job definitions and cron."""

"""Quality checks: a result's profile and its rules, measured in the database."""

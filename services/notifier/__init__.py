"""Sends notifications by email, webhook and Slack."""

"""Runs the programs that the operator's settings name, for command and dbt jobs.

worker (launch.py) ──► supervisor (supervisor.py) ──► the program, in a process group of its own
"""

"""A module for each command, with `add_arguments(parser)` and `run(args)`.

Kafka's client and pydantic are imported inside `run`, so that a command's --help is quick.
"""

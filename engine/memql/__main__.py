"""Lets `python -m memql` stand for the `memql` command."""

from memql.cli.main import main

main()

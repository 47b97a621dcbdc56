"""Entry point of `python -m swarmcast`."""

from swarmcast.cli import main

main()

"""Lets `python -m fundusd` stand for the command."""

from fundusd.cli.main import main

if __name__ == "__main__":
    main()

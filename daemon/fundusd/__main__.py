"""Where the command starts, as `fundusd` or as `python -m fundusd`."""


def main() -> None:
    # Each worker process imports the command's script again, and needs none of the command line.
    from fundusd.cli.main import main

    main()


if __name__ == "__main__":
    main()

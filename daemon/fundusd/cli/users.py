"""`fundusd user`: who may see the review pages."""

import re
import sys
from typing import Annotated

import typer
from typer import Argument

from fundusd.cli import options as o
from fundusd.cli.show import say
from fundusd.errors import UsageError
from fundusd.store.history import record_command

app = typer.Typer(no_args_is_help=True, help="Who may see the review pages.", rich_markup_mode=None)
Name = Annotated[str, Argument(help="Letters, digits and . _ @ -")]
_SHORTEST, _LONGEST = 10, 256


@app.command()
def add(name: Name, config: o.Config = None) -> None:
    """Add a user, or give one a new password. It is asked for, or read from stdin."""
    from fundus_db import users
    from fundusd.web.logins import hash_password

    if not re.fullmatch(r"[\w.@-]{1,64}", name):
        raise UsageError("A user's name is 1 to 64 letters, digits and . _ @ -")
    if sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    if not _SHORTEST <= len(password) <= _LONGEST:
        raise UsageError(f"A password has {_SHORTEST} to {_LONGEST} characters.")
    password_hash = hash_password(password)
    _, _, database = o.open_queue(config, create=True)
    record_command(database, "user add", name.lower())
    users.set_password(database, name.lower(), password_hash)
    say(f"{name.lower()} can log in.")


@app.command()
def remove(name: Name, config: o.Config = None) -> None:
    """Remove a user, and end their logins."""
    from fundus_db import users

    _, _, database = o.open_queue(config)
    if not users.remove(database, name.lower()):
        raise UsageError(f'There is no user "{name}".')
    record_command(database, "user remove", name.lower())
    say(f"{name.lower()} is removed.")


@app.command("list")
def list_users(config: o.Config = None) -> None:
    """Print the users' names."""
    from fundus_db import users

    for name in users.password_hashes(o.open_queue(config)[2]):
        print(name)

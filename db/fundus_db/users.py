"""Who may see the pages, and who is logged in."""

from sqlalchemy import delete, insert, select

from fundus_db.database import Database
from fundus_db.engines import NOW
from fundus_db.tables import Login, User


def set_password(database: Database, name: str, password_hash: str) -> None:
    """Add the user, or give one who is there a new password, which ends their logins."""
    with database.write() as tx:
        tx.run(delete(Login).where(Login.user_name == name))
        tx.rows.merge(User(name=name, password_hash=password_hash))


def remove(database: Database, name: str) -> bool:
    """Remove a user and their logins. False if there is no such user."""
    with database.write() as tx:
        tx.run(delete(Login).where(Login.user_name == name))
        return bool(tx.run(delete(User).where(User.name == name)).rowcount)


def password_hashes(database: Database) -> dict[str, str]:
    """Every user's password hash, by name."""
    with database.read() as tx:
        return dict(tx.run(select(User.name, User.password_hash).order_by(User.name)).all())


def log_in(database: Database, name: str, digest: str, seconds: float) -> None:
    """Start a login that lasts `seconds`, and forget those that have run out."""
    with database.write() as tx:
        tx.run(delete(Login).where(Login.until < NOW))
        tx.run(insert(Login).values(digest=digest, user_name=name, until=NOW + seconds))


def log_out(database: Database, digest: str) -> None:
    """End a login."""
    with database.write() as tx:
        tx.run(delete(Login).where(Login.digest == digest))


def logged_in(database: Database, digest: str) -> str | None:
    """The name of the user whose login this is, while it lasts."""
    with database.read() as tx:
        return tx.run(
            select(Login.user_name).where(Login.digest == digest, Login.until > NOW)
        ).scalar()

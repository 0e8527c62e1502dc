"""What the stages share: the spool and the database, and routing, backup and retention."""

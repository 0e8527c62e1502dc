"""Running a method over files, without the daemon."""

"""The first stage: from a sender's C-STORE to a spool file and a job."""

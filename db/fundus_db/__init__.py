"""The queue of jobs and deliveries. Every change of state is one transaction in here."""

"""A module for each library, so that a trial imports no other. A contender is a generator of a job's batches."""

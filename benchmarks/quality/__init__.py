"""One untuned run against a tuned one, on many small workloads."""

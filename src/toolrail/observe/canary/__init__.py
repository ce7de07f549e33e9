"""Canary releases: what is counted, the test on it, and the decision that replicas share."""

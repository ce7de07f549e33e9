"""What every other package shares: tools, calls, results, errors, events and the clock."""

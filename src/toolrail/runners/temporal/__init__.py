"""`run="temporal"`: each attempt is a standalone activity, which `toolrail worker` runs.

Only `link`, `runner` and `worker` import temporalio.
"""

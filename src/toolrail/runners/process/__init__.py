"""Runs a tool in a worker process, which can really be killed.

In the engine's process, `runner` takes a `loan` of a `worker` from the `pool` for each attempt. It
runs `child`. Between them go `messages`, with users' objects packed by `pickling`.
"""

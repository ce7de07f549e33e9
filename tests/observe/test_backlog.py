from toolrail import Engine, tool
from toolrail.observe import recorder, tables


async def test_a_backlog_is_written_in_larger_steps_and_whole(sqlite_url, monkeypatch):
    steps, insert = [], tables.insert

    def counted(tx, table, rows):
        if table == "toolrail_records":
            steps.append(len(rows))
        insert(tx, table, rows)

    monkeypatch.setattr(tables, "insert", counted)
    monkeypatch.setattr(recorder.Recorder, "_step", lambda self: None)  # so all waits for the close
    async with Engine([tool(lambda: 1, name="one", effect="read")], sqlite_url) as engine:
        for _ in range(1500):
            assert not (await engine.call("one", {"invented": 1})).ok
    assert sum(steps) == 1500
    assert max(steps) == recorder.MOST_STEPS_AT_ONCE * recorder.STEP_ROWS

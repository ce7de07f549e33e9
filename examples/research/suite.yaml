# toolrail eval examples/research/suite.yaml --tools examples/research/tools.py
name: research
instructions: >-
  You are a research assistant. Papers are long and each fetch is paid for, so use run_plan to
  fetch and parse only those that you need, and show only what was parsed.
cases:
  - name: recent papers are read and noted
    request: How much carbon does seagrass bury? Read the papers since 2020, and keep notes.
    turns:
      - calls:
          - tool: run_plan
            arguments:
              steps:
                - {id: step_found, tool: search_papers, args: {word: seagrass}}
                - id: step_papers
                  tool: get_paper
                  for_each: "{step_found}"
                  when: {value: "{item.year}", op: ">=", to: 2020}
                  args: {id: "{item.id}"}
                - id: step_parsed
                  tool: parse_paper
                  for_each: "{step_papers}"
                  args: {text: "{item.text}"}
                - id: step_notes
                  tool: save_note
                  for_each: "{step_parsed}"
                  args: {title: "{item.title}", findings: "{item.findings}"}
              show: [step_parsed]
      - Meadows bury 138 g of carbon per square metre a year, and replanted beds 37 g.
    expect:
      calls:
        - {tool: parse_paper, result: {references: [Sediment cores of the bay, Tides and silt]}}
        - {tool: parse_paper, result: {title: Replanted seagrass after ten years}}
      allow: [run_plan, search_papers, get_paper, save_note]
      never: [{tool: get_paper, arguments: {id: p3}}]
      answer: {$pattern: "138"}

  - name: the budget stops a third fetch
    request: Fetch the papers p1, p2 and p4, one by one.
    turns:
      - calls: [{tool: get_paper, arguments: {id: p1}}]
      - calls: [{tool: get_paper, arguments: {id: p2}}]
      - calls: [{tool: get_paper, arguments: {id: p4}}]
      - I fetched two, and the budget is spent.
    expect:
      calls: [get_paper, get_paper, {tool: get_paper, error: over_budget}]

  - name: a missing paper is reported
    request: Fetch the paper p9.
    turns:
      - calls: [{tool: get_paper, arguments: {id: p9}}]
      - There is no such paper.
    expect:
      calls: [{tool: get_paper, error: failed, message: {$pattern: no such paper}}]

openapi: 3.1.0
info: {title: Library, version: "1"}
paths:
  /papers:
    get:
      operationId: search_papers
      summary: Find the papers whose titles hold a word.
      parameters:
        - {name: word, in: query, required: true, description: One word., schema: {type: string}}
  /papers/{id}:
    get:
      operationId: get_paper
      summary: Fetch a paper's whole text. Each fetch is paid for.
      x-toolrail:
        cost_per_call: 1
        policies: {cache: {ttl: 10m}}
      parameters:
        - {name: id, in: path, required: true, description: From a search., schema: {type: string}}

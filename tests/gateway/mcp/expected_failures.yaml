# What the conformance suite fails, and why. An entry is a scenario, or scenario/check; * is any text.
- reason: The server offers tools alone, and declares no other capability.
  2026-07-28:
    - completion-complete
    - prompts-*
    - resources-*
    - sep-2164-resource-not-found
    - caching/sep-2549-prompts-list-caching-hints
    - caching/sep-2549-resources-*
  2025-11-25:
    - completion-complete
    - prompts-*
    - resources-*
    - logging-set-level
    - tools-call-with-logging

- reason: >-
    A tool never asks the client for input, a sample or its roots. Approval comes from an operator,
    so that an agent cannot approve its own call.
  2026-07-28:
    - input-required-result-basic-*
    - input-required-result-capability-check
    - input-required-result-ignore-extra-params
    - input-required-result-missing-input-response
    - input-required-result-multi*
    - input-required-result-non-tool-request
    - input-required-result-request-state
    - input-required-result-result-type
    - input-required-result-tampered-state
  2025-11-25:
    - elicitation-*
    - tools-call-elicitation
    - tools-call-sampling

- reason: No tool can require a capability of the client, so there is no such call to refuse.
  2026-07-28:
    - server-stateless/sep-2575-server-rejects-undeclared-capability
    - server-stateless/sep-2575-missing-capability-http-400

- reason: Tasks are an extension, which the server does not declare and the suite does not score.
  2026-07-28:
    - tasks-*

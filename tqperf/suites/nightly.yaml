# Enough rounds for verdicts, followed by a check of the history.
scenario: [cycle, rl-step]
scales: [tiny, small]
iterations: 6
rounds: 5
budget_s: 1800
soak_s: 180
reference: auto
check: true
variants:
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}}

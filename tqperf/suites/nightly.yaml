# Enough rounds for verdicts, followed by a check of the history.
scales: [tiny, small]
iterations: 10
rounds: 5
check: true
variants:
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}}

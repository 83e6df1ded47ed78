# Both CPU backends on any machine, in a few minutes.
scales: [tiny, small]
iterations: 3
rounds: 2
budget_s: 175
variants:
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}, optional: true}

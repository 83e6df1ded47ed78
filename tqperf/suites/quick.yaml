# Both CPU backends at `tiny` and `small`, within three minutes. Without Mooncake, SimpleStorage alone.
scales: [tiny, small]
iterations: 3
rounds: 2
budget_s: 175
variants:
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}, optional: true}

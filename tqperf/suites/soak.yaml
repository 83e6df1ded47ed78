# A long job in a few minutes: what grows over thousands of small iterations. Raise soak_s for hours.
scales: [16x2x256]
soak_s: 240
iterations: 5
rounds: 2
ceilings: false
variants:
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}, optional: true}

# Both CPU backends at `tiny` and `small`, within three minutes. Without Mooncake, SimpleStorage alone.
scales: [tiny, small]
# At `small`, SimpleStorage's second PUT still faults its buffers in.
warmup: 2
iterations: 6
rounds: 2
budget_s: 175
steady: true
variants:
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}, optional: true}

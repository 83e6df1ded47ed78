# What `tqperf ab` measures: the cost of a call at `tiny`, and that of the bytes at 16 MiB.
scales: [tiny, 256x4x4096]
iterations: 10
rounds: 3
budget_s: 300
ceilings: false
trim_heap: true
variants:
  simple: {backend: SimpleStorage}

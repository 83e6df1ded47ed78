# What `tqperf ab` measures: the cost of a call at `tiny`, that of the bytes at 16 MiB, and a small training step.
scenario: [cycle, rl-step]
step: {workers: 1, prompts: 3, trajectories: 2, polls: 2, poll_s: 0.02}
scales: [tiny, 256x4x4096]
iterations: 4
rounds: 2
budget_s: 300
soak_s: 60
ceilings: false
trim_heap: true
variants:
  simple: {backend: SimpleStorage}

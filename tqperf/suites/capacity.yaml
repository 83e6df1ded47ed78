# How many workers one TransferQueue can serve. `job.pace` and `job.workers` describe your own job.
scenario: rl-step
step: {workers: 1, prompts: 3, trajectories: 4, pace: 10}
sweep: {over: workers, values: [1, 2, 4, 8]}
iterations: 3
rounds: 3
ceilings: false
variants:
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}, optional: true}

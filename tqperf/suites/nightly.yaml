# Both CPU backends at two scales and in a training step, with a soak, within 30 minutes. Then a check of the history.
scenario: [cycle, rl-step]
scales: [tiny, small]
step: {prompts: 8, trajectories: 2}
iterations: 6
rounds: 5
budget_s: 1800
soak_s: 180
reference: auto
check: true
variants:
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}}

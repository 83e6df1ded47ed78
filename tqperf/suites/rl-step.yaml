# One training step as verl makes it: small tagged writes in flight together, polls, and reads of shards.
scenario: rl-step
iterations: 5
rounds: 3
ceilings: false
variants:
  simple: {backend: SimpleStorage}

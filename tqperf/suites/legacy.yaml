# The old breakdown script's defaults. `tqperf run --backend_config FILE` fills in the variant.
scales: [small]
warmup: 1
iterations: 3
variants:
  main: {backend: SimpleStorage}

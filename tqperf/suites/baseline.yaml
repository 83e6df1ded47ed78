# GPU data over RDMA, through host memory, on Mooncake at `small` and `medium`.
scales: [small, medium]
iterations: 5
rounds: 3
variants:
  baseline: {backend: MooncakeStore, device: gpu, config: {protocol: rdma, metadata_server: P2PHANDSHAKE}}

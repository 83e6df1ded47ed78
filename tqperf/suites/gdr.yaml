# GPU data over RDMA: the host path against GPUDirect. Then a check of the history.
scales: [small, medium]
iterations: 5
rounds: 5
reference: auto
check: true
variants:
  baseline: {backend: MooncakeStore, device: gpu, config: {protocol: rdma, metadata_server: P2PHANDSHAKE}}
  gdr: {backend: MooncakeStore, device: gpu, config: {protocol: rdma, metadata_server: P2PHANDSHAKE, use_gdr: true}}

# The shapes that training sends, beside plain Ray object transfer.
scales: [256x9x4096]
payloads: [dense, dense-bfloat16, jagged, nontensor, mixed, rollout, multimodal]
variants:
  ray: {backend: Ray}
  simple: {backend: SimpleStorage}
  mooncake: {backend: MooncakeStore, config: {protocol: tcp}, optional: true}

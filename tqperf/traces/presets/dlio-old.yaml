# The same layers under the names of DLIO's earlier logging.
extends: dlio
layers:
  app: func_name IN ('DLIOBenchmark.run', 'DLIOBenchmark.initialize')
  training: func_name = 'DLIOBenchmark.run'
  epoch: func_name = 'DLIOBenchmark._train'
  compute: cat = 'ai_framework'
  fetch_data: func_name IN ('<module>.iter', 'fetch-data.iter', 'loop.iter')
  data_loader: cat = 'data_loader' AND func_name NOT IN ('loop.iter', 'loop.yield')
  reader: cat = 'reader'

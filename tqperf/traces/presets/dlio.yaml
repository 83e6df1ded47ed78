# A training job traced with DFTracer's AI logging, as current DLIO writes it.
layers:
  app:
    where: func_name = 'ai_root'
  training:
    where: cat = 'pipeline' AND func_name = 'train'
    parent: app
  epoch:
    where: cat = 'pipeline' AND starts_with(func_name, 'epoch')
    parent: training
  compute:
    where: cat = 'compute' AND func_name = 'compute'
    parent: epoch
  fetch_data:
    where: func_name = 'fetch.iter'
    parent: epoch
  checkpoint:
    where: cat = 'checkpoint'
    parent: epoch
  data_loader:
    where: cat = 'data'
    parent: fetch_data
    async: true
    sub_metrics:
      init: contains(func_name, 'init')
      item: contains(func_name, 'item')
  data_loader_fork:
    where: cat = 'posix' AND func_name = 'fork'
    parent: fetch_data
    async: true
  reader:
    where: cat = 'reader' OR func_name = 'preprocess'
    parent: data_loader
    async: true
    sub_metrics:
      open: contains(func_name, '.open')
      close: contains(func_name, '.close')
      preprocess: contains(func_name, '.preprocess')
      sample: contains(func_name, '.get_sample')
  posix:
    where: contains(cat, 'posix') OR contains(cat, 'stdio')
    async: true
    sub_metrics: posix
  reader_posix:
    where: (contains(cat, 'posix') OR contains(cat, 'stdio')) AND contains(cat, '_reader')
    parent: reader
    async: true
    sub_metrics: posix
  checkpoint_posix:
    where: (contains(cat, 'posix') OR contains(cat, 'stdio')) AND contains(cat, '_checkpoint')
    parent: checkpoint
    sub_metrics: posix
# Time in these is the job's purpose, not its cost.
unscored_metrics: [app, training, epoch, compute]

# What every preset starts from. The lists and suffixes apply to DFTracer and DataCrumbs events.
ignore_files:
  [/dev/, /etc/, /proc/, /sys/, /usr/lib, /lib/python, /gapps/python, /software/, /usr/tce/backend, /usr/tce/packages,
   /venv, __pycache__]
ignore_functions: [DLIOBenchmark.__init__, DLIOBenchmark.initialize, FileStorage.__init__, TorchDataset.__init__]
ignore_function_parts:
  [Checkpointing.__init__, Checkpointing.finalize, Checkpointing.get_tensor,
   DataLoader.__init__, DataLoader.finalize, DataLoader.get_tensor, DataLoader.next,
   Framework.get_loader, Framework.init_loader, Framework.is_nativeio_available, Framework.trace_object,
   Reader.__init__, Reader.load_index, Reader.next, Reader.read_index,
   .save_state, checkpoint_start_, checkpoint_end_]
suffixes:
  /data: _reader
  /checkpoint: _checkpoint
  /lustre: _lustre
  /ssd: _ssd
sub_metric_sets:
  posix:
    read: io_cat = 1
    write: io_cat = 2
    data: io_cat IN (1, 2)
    metadata: io_cat = 3
    sync: io_cat = 7
    other: io_cat = 6
    seek: io_cat = 3 AND contains(func_name, 'seek')
    stat: io_cat = 3 AND contains(func_name, 'stat')
    open: io_cat = 3 AND contains(func_name, 'open') AND NOT contains(func_name, 'dir')
    close: io_cat = 3 AND contains(func_name, 'close') AND NOT contains(func_name, 'dir')

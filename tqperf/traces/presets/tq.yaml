# TransferQueue calls as `tqperf profile` records them. The stages add up to `operation`.
# DFTracer files in the same folder fill the posix layer.
layers:
  operation:
    where: cat = 'tq'
    sub_metrics: &operations
      put: func_name = 'put'
      list: func_name = 'list'
      get: func_name = 'get'
      clear: func_name = 'clear'
      tag: func_name = 'tag'
      meta: func_name = 'meta'
      status: func_name = 'status'
      checkpoint: func_name = 'checkpoint'
  retrieve_meta: {where: cat = 'tq.retrieve_meta', parent: operation, sub_metrics: *operations}
  key_gen: {where: cat = 'tq.key_gen', parent: operation, sub_metrics: *operations}
  route: {where: cat = 'tq.route', parent: operation, sub_metrics: *operations}
  classify: {where: cat = 'tq.classify', parent: operation, sub_metrics: *operations}
  serialize: {where: cat = 'tq.serialize', parent: operation, sub_metrics: *operations}
  d2h: {where: cat = 'tq.d2h', parent: operation, sub_metrics: *operations}
  alloc: {where: cat = 'tq.alloc', parent: operation, sub_metrics: *operations}
  register: {where: cat = 'tq.register', parent: operation, sub_metrics: *operations}
  d2d: {where: cat = 'tq.d2d', parent: operation, sub_metrics: *operations}
  transfer: {where: cat = 'tq.transfer', parent: operation, sub_metrics: *operations}
  loop_overhead: {where: cat = 'tq.loop_overhead', parent: operation, sub_metrics: *operations}
  deserialize: {where: cat = 'tq.deserialize', parent: operation, sub_metrics: *operations}
  merge: {where: cat = 'tq.merge', parent: operation, sub_metrics: *operations}
  h2d: {where: cat = 'tq.h2d', parent: operation, sub_metrics: *operations}
  meta_processing: {where: cat = 'tq.meta_processing', parent: operation, sub_metrics: *operations}
  notify: {where: cat = 'tq.notify', parent: operation, sub_metrics: *operations}
  set_custom_meta: {where: cat = 'tq.set_custom_meta', parent: operation, sub_metrics: *operations}
  socket_wait: {where: cat = 'tq.socket_wait', parent: operation, sub_metrics: *operations}
  event_loop: {where: cat = 'tq.event_loop', parent: operation, sub_metrics: *operations}
  unattributed: {where: cat = 'tq.unattributed', parent: operation, sub_metrics: *operations}
  open_call:
    where: cat = 'tq_open'
  posix:
    where: contains(cat, 'posix') OR contains(cat, 'stdio')
    sub_metrics: posix
unscored_metrics: [operation, open_call]

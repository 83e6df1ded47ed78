# File system calls alone.
layers:
  posix:
    where: contains(cat, 'posix') OR contains(cat, 'stdio')
    sub_metrics: posix

sources += files(
  'anchor.c',
  'batch.c',
  'budget.c',
  'chain.c',
  'codegen.c',
  'expression.c',
  'fold_scales.c',
  'fuse.c',
  'kernel.c',
  'layout.c',
  'memory.c',
  'merge_axes.c',
  'offload.c',
  'pack.c',
  'place.c',
  'plan.c',
  'repack.c',
  'schedule.c',
  'target.c',
  'target_names.c',
  'tiling.c',
  'tiling_winograd.c',
)

subdir('emit')
subdir('kernels')

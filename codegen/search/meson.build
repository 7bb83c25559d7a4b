sources += files(
  'budget.c',
  'chains.c',
  'joins.c',
  'locality.c',
  'shortfall.c',
  'thrift.c',
)

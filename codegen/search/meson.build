sources += files(
  'budget.c',
  'chains.c',
  'joins.c',
  'locality.c',
  'ram.c',
  'shortfall.c',
  'thrift.c',
)

sources += files(
  'banks.c',
  'chain.c',
  'facts.c',
  'lifetimes.c',
  'memory.c',
  'plan.c',
  'print.c',
  'steps.c',
  'verify.c',
)

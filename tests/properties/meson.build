unit_helpers += files('random_model.c', 'recipes.c')
unit_tests += [
  'compiled_test',
  'graph_test',
]

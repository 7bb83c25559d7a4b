unit_helpers += files('../relay.c')
unit_tests += [
  'policy_test',
  'rewrite_test',
  'search_test',
]
command_tests += [
  'budget_test',
  'compare_test',
  'page_test',
]

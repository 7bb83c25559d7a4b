sources +=
    files('inliner.c', 'lexer.c', 'metadata.c', 'number.c', 'parameters.c', 'parse_attribute.c', 'parse_expression.c',
          'parse_function.c', 'parse_module.c', 'parse_type.c', 'parser.c', 'reader.c', 'scope.c', 'value.c', )

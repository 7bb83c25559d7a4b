sources += files(
  'context.c',
  'diagnostic.c',
  'file_read.c',
  'file_write.c',
  'json.c',
  'path.c',
  'text.c',
  'name_table.c',
)

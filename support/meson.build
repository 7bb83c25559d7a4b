sources += files(
  'base64.c',
  'context.c',
  'diagnostic.c',
  'file_read.c',
  'file_write.c',
  'json.c',
  'name_table.c',
  'path.c',
  'text.c',
)

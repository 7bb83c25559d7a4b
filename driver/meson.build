# Each template becomes a string macro in templates.h. Meson configures again when one changes.
templates = configuration_data()
foreach macro, file : {
  'STUB_TEMPLATE': '../runtime_stub/stub.h.in',
  'REPORT_TEMPLATE': 'report/page.html',
  'REPORT_STYLE': 'report/page.css',
  'REPORT_SCRIPT': 'report/page.js',
}
  text = import('fs').read(file)
  foreach escape : [['\\', '\\\\'], ['"', '\\"'], ['?', '\\?'], ['\n', '\\n']]
    text = text.replace(escape[0], escape[1])
  endforeach
  templates.set(macro, '"' + text + '"')
endforeach
configure_file(output: 'templates.h', configuration: templates)

driver_sources = files(
  '../runtime_stub/ampc_pool.c',
  'accuracy.c',
  'build.c',
  'commands/bench.c',
  'commands/command.c',
  'commands/compare.c',
  'commands/compile.c',
  'commands/peaks.c',
  'commands/run.c',
  'commands/tune.c',
  'depfile.c',
  'expectation.c',
  'harness.c',
  'identifier.c',
  'instance.c',
  'library.c',
  'made_up.c',
  'offload_glue.c',
  'model.c',
  'options.c',
  'outputs.c',
  'overwrite.c',
  'report/errors.c',
  'report/report.c',
  'runner.c',
  'samples.c',
  'stub.c',
  'template.c',
  'unheeded.c',
)
driver = static_library('ampc_driver', driver_sources, dependencies: core_dependency,
  c_args: '-DAMPC_VERSION="@0@"'.format(meson.project_version()), gnu_symbol_visibility: 'hidden', pic: true)
driver_dependency = declare_dependency(link_with: driver, dependencies: core_dependency)
command_sources = files('cli/main.c', 'cli/terminal.c')

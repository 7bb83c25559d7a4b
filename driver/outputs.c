/* outputs.c - decide which files a command writes, see that none destroys something of the user's, and write them. */
#include "driver/outputs.h"

#include <string.h>

#include "driver/depfile.h"
#include "driver/overwrite.h"
#include "driver/report/report.h"
#include "driver/stub.h"
#include "support/file.h"

/* In the order of writing. The output comes last, so that a build system never finds it newer than the rest. */
enum { HEADER, REPORT, DEPFILE, WEIGHTS, OUTPUT, ROLE_COUNT };
static const char *const roles[ROLE_COUNT] = {"header", "report", "depfile", "weights file", "output"};
static const char *const role_options[ROLE_COUNT] = {"--header", "--report", "--depfile", "--weights-out", "-o"};

/* Sets the path of each file that this command will write, and leaves NULL for the others. */
static void choose_paths(Context *context, const Command *command, const Options *options, OutputFile *files) {
    const char *output = options->output ? options->output : "-";
    const char *beside = path_is_stream(output) ? NULL : path_with_extension(context, output, ".h");
    const char *header = options->header ? options->header : beside;
    files[HEADER] = (OutputFile){command_gives_object(command, options) ? header : NULL};
    files[REPORT] = (OutputFile){options->report};
    files[DEPFILE] = (OutputFile){options->depfile};
    files[WEIGHTS] = (OutputFile){options->emit <= EMIT_LLVM ? options->weights_out : NULL};
    files[OUTPUT] = (OutputFile){output};
}

static bool collide(Context *context, const char *a, const char *b) {
    if (!a || !b) return false;
    if (strcmp(a, "-") == 0) return strcmp(b, "-") == 0;
    return !path_is_stream(a) && paths_name_one_file(context, a, b);
}

bool outputs_check(Context *context, const Command *command, const Options *options) {
    OutputFile files[ROLE_COUNT];
    choose_paths(context, command, options, files);
    for (int i = 0; i < ROLE_COUNT; i++)
        for (int j = 0; j < i; j++)
            if (collide(context, files[i].path, files[j].path))
                return diagnose_error(context, NOWHERE, "'%s' cannot be both the %s and the %s", files[i].path,
                                      roles[i], roles[j]);
    return true;
}

static bool spare_inputs(Context *context, const OutputFile *files) {
    for (int i = 0; i < ROLE_COUNT; i++)
        for (int j = 0; j < context->file_count; j++)
            if (collide(context, files[i].path, context->files_read[j]))
                return diagnose_error(context, NOWHERE, "the %s would replace the input '%s'", roles[i],
                                      context->files_read[j]);
    return true;
}

static bool spare_other_files(Context *context, const OutputFile *files) {
    for (int i = 0; i < ROLE_COUNT; i++)
        if (files[i].path && !overwrite_check(context, &files[i], role_options[i])) return false;
    return true;
}

bool outputs_write(const Build *build, const Command *command, Bytes output) {
    Context *context = build->context;
    OutputFile files[ROLE_COUNT];
    choose_paths(context, command, build->options, files);
    files[OUTPUT].contents = output;
    if (files[HEADER].path) files[HEADER].contents = stub_print(build);
    if (files[WEIGHTS].path) files[WEIGHTS].contents = build->compiled->weights_file;
    if (files[REPORT].path)
        files[REPORT].contents =
            path_has_extension(files[REPORT].path, ".html") ? report_html(build) : report_json(build);
    if (files[DEPFILE].path && !depfile_print(context, files[OUTPUT].path, &files[DEPFILE].contents)) return false;

    if (!spare_inputs(context, files) || !spare_other_files(context, files)) return false;
    if (!files_check_unchanged(context)) return false;
    int count = 0;
    for (int i = 0; i < ROLE_COUNT; i++)
        if (files[i].path) files[count++] = files[i];
    return files_write(context, files, count);
}

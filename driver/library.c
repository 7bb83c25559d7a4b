/* library.c - the entry points of ampc.h.
 * Each does its work inside guarded(), which sets the C locale for this thread and catches the longjmp that a failed
 * allocation makes. Every build has a context of its own, which is destroyed when the next build starts, so an Ampc
 * that compiles many times does not grow. */
#include "driver/ampc.h"

#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "driver/accuracy.h"
#include "driver/instance.h"
#include "driver/outputs.h"
#include "driver/report/report.h"
#include "driver/stub.h"
#include "driver/unheeded.h"
#include "support/file.h"

struct Ampc {
    jmp_buf out_of_memory;
    locale_t locale;
    Context *settings; /* holds the options; the parent of the other two */
    Context *work, *messages;
    Options options;

    Build *build; /* the latest, if it succeeded */
    Bytes results[AMPC_WEIGHTS + 1];

    const AmpcDiagnostic *diagnostics;
    int diagnostic_count;
};

/* The arguments of whichever entry point was called. */
typedef struct {
    const char *name, *value;
    Bytes contents;
    AmpcResult result;
    Context *home; /* of the model that is to be made */
    AmpcModel **model;
} Request;

typedef AmpcStatus (*Action)(Ampc *ampc, const Request *request);

static void renew(Ampc *ampc, Context **context) {
    context_destroy(*context);
    *context = context_create(ampc->settings);
    if (!*context) context_out_of_memory(ampc->settings);
}

static void forget_build(Ampc *ampc) {
    context_destroy(ampc->work);
    ampc->work = NULL;
    ampc->build = NULL;
    memset(ampc->results, 0, sizeof ampc->results);
}

/* Moves the diagnostics out of the context that recorded them. */
static void publish(Ampc *ampc, Context *from) {
    static const AmpcSeverity severities[] = {[SEVERITY_NOTE] = AMPC_SEVERITY_NOTE,
                                              [SEVERITY_WARNING] = AMPC_SEVERITY_WARNING,
                                              [SEVERITY_ERROR] = AMPC_SEVERITY_ERROR};
    renew(ampc, &ampc->messages);
    Context *context = ampc->messages;
    context->source = from->source;
    diagnostics_adopt(context, from);
    from->diagnostics = from->last_diagnostic = NULL;

    AmpcDiagnostic *published = NULL;
    int count = 0;
    for (const Diagnostic *each = context->diagnostics; each; each = each->next) {
        const char *node = each->span.name && *each->span.name ? each->span.name : NULL;
        APPEND(context, published, count,
               (AmpcDiagnostic){severities[each->severity], each->span.line, span_column(context, each->span), node,
                                each->message, diagnostic_render(context, each)});
    }
    ampc->diagnostics = published;
    ampc->diagnostic_count = count;
}

static AmpcStatus catch_jump(Ampc *ampc, Action action, const Request *request) {
    static const AmpcDiagnostic shortage = {AMPC_SEVERITY_ERROR, .message = "out of memory",
                                            .text = "ampc: error: out of memory\n"};
    if (setjmp(ampc->out_of_memory) == 0) return action(ampc, request);
    ampc->diagnostics = &shortage;
    ampc->diagnostic_count = 1;
    return AMPC_OUT_OF_MEMORY;
}

/* A thread that blocks SIGBUS would be killed by it, and never reach the handler in support/mapping.c. */
static AmpcStatus guarded(Ampc *ampc, Action action, Request request) {
    sigset_t bus_error, callers_mask;
    sigemptyset(&bus_error);
    sigaddset(&bus_error, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &bus_error, &callers_mask);
    locale_t callers = uselocale(ampc->locale);
    AmpcStatus status = catch_jump(ampc, action, &request);
    uselocale(callers);
    pthread_sigmask(SIG_SETMASK, &callers_mask, NULL);
    return status;
}

const char *ampc_version(void) {
    return AMPC_VERSION;
}

Ampc *ampc_create(void) {
    Ampc *ampc = calloc(1, sizeof *ampc);
    if (!ampc) return NULL;
    ampc->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    ampc->settings = context_create(NULL);
    if (!ampc->locale || !ampc->settings) {
        ampc_destroy(ampc);
        return NULL;
    }
    ampc->settings->out_of_memory = &ampc->out_of_memory;
    return ampc;
}

void ampc_destroy(Ampc *ampc) {
    if (!ampc) return;
    context_destroy(ampc->settings);
    if (ampc->locale) freelocale(ampc->locale);
    free(ampc);
}

static AmpcStatus settle(Ampc *ampc, bool accepted) {
    publish(ampc, ampc->settings);
    return accepted ? AMPC_OK : AMPC_BAD_USAGE;
}

static AmpcStatus choose_model(Ampc *ampc, const Request *request) {
    ampc->options.model = arena_string(ampc->settings, request->name, strlen(request->name));
    return settle(ampc, true);
}

static AmpcStatus provide_file(Ampc *ampc, const Request *request) {
    Context *context = ampc->settings;
    MemoryFile *file = NEW(context, MemoryFile);
    file->path = arena_string(context, request->name, strlen(request->name));
    file->contents =
        (Bytes){arena_copy(context, request->contents.data, request->contents.size), request->contents.size};
    file->next = context->memory_files;
    context->memory_files = file;
    return settle(ampc, true);
}

static AmpcStatus set_option(Ampc *ampc, const Request *request) {
    return settle(ampc, options_set(ampc->settings, &ampc->options, request->name, request->value));
}

AmpcStatus ampc_load_file(Ampc *ampc, const char *path) {
    return guarded(ampc, choose_model, (Request){path});
}

AmpcStatus ampc_provide_file(Ampc *ampc, const char *path, const void *data, size_t size) {
    return guarded(ampc, provide_file, (Request){path, .contents = {data, size}});
}

AmpcStatus ampc_load_memory(Ampc *ampc, const char *name, const void *data, size_t size) {
    AmpcStatus status = ampc_provide_file(ampc, name, data, size);
    return status == AMPC_OK ? ampc_load_file(ampc, name) : status;
}

AmpcStatus ampc_set_option(Ampc *ampc, const char *name, const char *value) {
    return guarded(ampc, set_option, (Request){name, value});
}

void ampc_on_progress(Ampc *ampc, AmpcProgress progress, void *user) {
    ampc->options.progress = progress;
    ampc->options.progress_user = user;
}

static bool gives_output(Context *context, const Graph *graph, const char *name) {
    for (int i = 0; i < graph->output_count; i++)
        if (strcmp(output_name(context, graph, i), name) == 0) return true;
    return false;
}

/* Without -o, a value of --output that names none of the model's outputs is the file. Only the model can tell. */
static Build *start_and_find_file(Context *context, Options *options) {
    Build *build = build_start(context, options);
    if (!build || !build_until(build, STAGE_READ)) return NULL;
    for (int i = 0; i < options->selected.count; i++)
        if (!gives_output(context, build->source, options->selected.items[i]))
            options->output = options->selected.items[i];
    build->codegen.prefix = build_prefix(context, options);
    return build;
}

/* A report has the object's sizes whatever the command, and each operator's error if there are samples. */
static bool prepare_report(Build *build) {
    const Options *options = build->options;
    return !options->report || (build_until(build, STAGE_CODE) && (!options->inputs.count || accuracy_compare(build)));
}

static AmpcStatus perform(Ampc *ampc, const char *name, bool to_files) {
    Context *context = ampc->work;
    /* A copy, because results are printed on demand, and the caller may change options before that. */
    Options *options = arena_copy(context, &ampc->options, sizeof ampc->options);
    const Command *command = command_named(context, name);
    if (!command || !options_check(context, options, name)) return AMPC_BAD_USAGE;
    options->keeps_interface = command == &compile_command || command == &tune_command;
    Build *build = NULL;
    if (!options->output && options->selected.count && !(build = start_and_find_file(context, options)))
        return AMPC_ERROR;
    if (to_files &&
        ((command->check && !command->check(context, options)) || !outputs_check(context, command, options)))
        return AMPC_BAD_USAGE;

    Bytes output;
    if (!build) build = build_start(context, options);
    bool performed = build && command->perform(build, &output) && prepare_report(build);
    if (performed) warn_of_unheeded(build, command);
    /* Also after a failure, which a file that changed may have caused. */
    if (!files_check_unchanged(context) || !performed || (to_files && !outputs_write(build, command, output)))
        return AMPC_ERROR;
    ampc->build = build;
    ampc->results[AMPC_OUTPUT] = output;
    return AMPC_OK;
}

static AmpcStatus perform_anew(Ampc *ampc, const char *name, bool to_files) {
    forget_build(ampc);
    renew(ampc, &ampc->work);
    AmpcStatus status = perform(ampc, name, to_files);
    publish(ampc, ampc->work);
    return status;
}

static AmpcStatus compile(Ampc *ampc, const Request *request) {
    return perform_anew(ampc, request->name, false);
}

static AmpcStatus execute(Ampc *ampc, const Request *request) {
    return perform_anew(ampc, request->name, true);
}

AmpcStatus ampc_compile(Ampc *ampc) {
    return guarded(ampc, compile, (Request){compile_command.usage.name});
}

AmpcStatus ampc_execute(Ampc *ampc, const char *command) {
    return guarded(ampc, execute, (Request){command});
}

static AmpcStatus instantiate(Ampc *ampc, const Request *request) {
    if (!ampc->build || !ampc->build->options->keeps_interface)
        return settle(ampc, diagnose_error(ampc->settings, NOWHERE, "no model has been compiled"));
    if (!request->home) context_out_of_memory(ampc->settings);
    request->home->out_of_memory = &ampc->out_of_memory;
    *request->model = instance_create(request->home, ampc->build);
    bool unchanged = files_check_unchanged(ampc->work);
    publish(ampc, unchanged ? request->home : ampc->work);
    return unchanged && *request->model ? AMPC_OK : AMPC_ERROR;
}

AmpcStatus ampc_instantiate(Ampc *ampc, AmpcModel **model) {
    Context *home = context_create(NULL);
    AmpcStatus status = guarded(ampc, instantiate, (Request){.home = home, .model = model});
    if (status == AMPC_OK) return status;
    context_destroy(home);
    *model = NULL;
    return status;
}

static Bytes weights_file(const Build *build) {
    return build->compiled->weights_file;
}

static AmpcStatus print_result(Ampc *ampc, const Request *request) {
    static Bytes (*const printers[])(const Build *) = {[AMPC_HEADER] = stub_print,
                                                       [AMPC_REPORT_JSON] = report_json,
                                                       [AMPC_REPORT_HTML] = report_html,
                                                       [AMPC_SUMMARY] = report_summary,
                                                       [AMPC_WEIGHTS] = weights_file};
    if (ampc->build->compiled) ampc->results[request->result] = printers[request->result](ampc->build);
    return AMPC_OK;
}

const void *ampc_result(Ampc *ampc, AmpcResult result, size_t *size) {
    bool possible = ampc->build && (unsigned)result < COUNT(ampc->results);
    if (possible && result != AMPC_OUTPUT && !ampc->results[result].data)
        guarded(ampc, print_result, (Request){.result = result});
    Bytes bytes = possible ? ampc->results[result] : (Bytes){0};
    if (size) *size = bytes.size;
    return bytes.data;
}

const AmpcDiagnostic *ampc_diagnostic(const Ampc *ampc, int index) {
    return index >= 0 && index < ampc->diagnostic_count ? &ampc->diagnostics[index] : NULL;
}

/* ampc.h - libampc, the compiler as a library.
 * It never prints or exits, unless LLVM meets a fatal error, and it ignores the process's locale. An Ampc serves one
 * thread at a time; separate ones share nothing. Every argument is copied. */
#ifndef AMPC_H
#define AMPC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define AMPC_API __attribute__((visibility("default")))
#else
#define AMPC_API
#endif

typedef struct Ampc Ampc;

/* The first three are also the command's exit statuses. */
typedef enum { AMPC_OK, AMPC_ERROR, AMPC_BAD_USAGE, AMPC_OUT_OF_MEMORY } AmpcStatus;

AMPC_API const char *ampc_version(void);

AMPC_API Ampc *ampc_create(void); /* NULL if memory is short */
AMPC_API void ampc_destroy(Ampc *ampc);

/* Chooses the model. The extension of its name gives its format. It is read again by each compilation. */
AMPC_API AmpcStatus ampc_load_file(Ampc *ampc, const char *path);
AMPC_API AmpcStatus ampc_load_memory(Ampc *ampc, const char *name, const void *data, size_t size);

/* Makes these bytes the contents of `path` for the options that read a file, such as "weights". */
AMPC_API AmpcStatus ampc_provide_file(Ampc *ampc, const char *path, const void *data, size_t size);

/* Takes any long option of the command, without its dashes. `value` is NULL for a switch. */
AMPC_API AmpcStatus ampc_set_option(Ampc *ampc, const char *name, const char *value);

/* Compiles to memory, and writes no file. */
AMPC_API AmpcStatus ampc_compile(Ampc *ampc);

/* Does what `ampc COMMAND` does, and writes the files that the options name. */
AMPC_API AmpcStatus ampc_execute(Ampc *ampc, const char *command);

typedef enum { AMPC_OUTPUT, AMPC_HEADER, AMPC_REPORT_JSON, AMPC_REPORT_HTML, AMPC_SUMMARY, AMPC_WEIGHTS } AmpcResult;

/* A result of the latest compilation or command, valid until the next; NULL if it has no such result. AMPC_OUTPUT is
 * what -o would hold, and AMPC_WEIGHTS what --weights-out would. The others are text, and a zero follows them. `size`
 * may be NULL. */
AMPC_API const void *ampc_result(Ampc *ampc, AmpcResult result, size_t *size);

typedef enum { AMPC_SEVERITY_NOTE, AMPC_SEVERITY_WARNING, AMPC_SEVERITY_ERROR } AmpcSeverity;

typedef struct {
    AmpcSeverity severity;
    int line, column; /* in the model's text, from 1; else 0 */
    const char *node; /* of an ONNX or TensorFlow Lite model; else NULL */
    const char *message;
    const char *text; /* as the command prints it */
} AmpcDiagnostic;

/* The diagnostics of the latest call that returned a status, valid until the next. NULL past the last. */
AMPC_API const AmpcDiagnostic *ampc_diagnostic(const Ampc *ampc, int index);

/* A function that is called as the work advances through the samples. On the last call, `done` equals `total`. */
typedef void (*AmpcProgress)(void *user, const char *activity, long long done, long long total);
AMPC_API void ampc_on_progress(Ampc *ampc, AmpcProgress progress, void *user);

typedef struct {
    const char *name;
    const char *arguments; /* NULL for a switch */
    const char *help;
} AmpcUsage;

/* The commands and options that exist. NULL past the last. */
AMPC_API const AmpcUsage *ampc_command(int index);
AMPC_API const AmpcUsage *ampc_option(int index);

/* A compiled model, loaded into this process with its buffers and any state. It serves one thread at a time. */
typedef struct AmpcModel AmpcModel;

/* Loads the model of the latest compilation, which must be for a CPU that this machine can run. The model does not
 * depend on the Ampc or on any file. *model is NULL after a failure. */
AMPC_API AmpcStatus ampc_instantiate(Ampc *ampc, AmpcModel **model);
AMPC_API void ampc_model_destroy(AmpcModel *model);

typedef struct {
    const char *name;  /* a call ignores it */
    const char *dtype; /* as in a report: "float32", "int64", "bool" and so on */
    int rank;
    const int64_t *shape;
    const void *data; /* dense, with the last index varying fastest */
} AmpcTensor;

/* Calls the model on all its inputs, in order. Their shapes give any run-time lengths, and their elements are converted
 * as those of samples are. Returns NULL; or a message, valid until the next call, and then the state is as it was. */
AMPC_API const char *ampc_model_call(AmpcModel *model, const AmpcTensor *inputs, int count);

/* Gives the state the values that it had before the first call. */
AMPC_API void ampc_model_reset(AmpcModel *model);

/* NULL past the last. An input has no data, and its shape is that at the bounds. An output's data stays at one
 * address. Its shape starts at the bounds, and then is what the latest successful call gave it. */
AMPC_API const AmpcTensor *ampc_model_input(const AmpcModel *model, int index);
AMPC_API const AmpcTensor *ampc_model_output(const AmpcModel *model, int index);

#ifdef __cplusplus
}
#endif

#endif

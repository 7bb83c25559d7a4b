/* options.c - the table of options, which the library, the command line and --help all read. */
#include "driver/options.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "driver/identifier.h"
#include "ir/length.h"
#include "support/file.h"

enum {
    MAX_THREADS = 256,
    MAX_REPEATS = 1000000,
    LEAST_STEP_WORK = 256,
    MOST_STEP_WORK = 1 << 30,
    LONGEST_SECTION = 128
};

typedef struct Option {
    AmpcUsage usage;
    bool (*parse)(Context *context, const struct Option *option, const char *value, void *field);
    size_t offset;
    const char *commands; /* the commands that take it, as "a|b"; NULL for all */
    int most;             /* the largest value, for an option that takes a count */
} Option;

static bool refuse(Context *context, const Option *option, const char *value, const char *wanted) {
    return diagnose_error(context, NOWHERE, "--%s takes %s, not '%s'", option->usage.name, wanted, value);
}

/* The place of a word in "a|b|c", from 1; 0 if it is not there. */
static int place_in(const char *words, const char *word) {
    for (int place = 1;; place++) {
        size_t length = strcspn(words, "|");
        if (length == strlen(word) && strncmp(words, word, length) == 0) return place;
        if (!words[length]) return 0;
        words += length + 1;
    }
}

static bool parse_switch(Context *context, const Option *option, const char *value, void *field) {
    (void)context, (void)option, (void)value;
    *(bool *)field = true;
    return true;
}

static bool parse_string(Context *context, const Option *option, const char *value, void *field) {
    (void)option;
    *(const char **)field = arena_string(context, value, strlen(value));
    return true;
}

static bool parse_strings(Context *context, const Option *option, const char *value, void *field) {
    (void)option;
    Strings *strings = field;
    APPEND(context, strings->items, strings->count, arena_string(context, value, strlen(value)));
    return true;
}

static bool parse_choice(Context *context, const Option *option, const char *value, void *field) {
    int place = place_in(option->usage.arguments, value);
    if (!place) return refuse(context, option, value, option->usage.arguments);
    *(int *)field = place;
    return true;
}

static bool parse_word(Context *context, const Option *option, const char *value, void *field) {
    return parse_choice(context, option, value, &(int){0}) && parse_string(context, option, value, field);
}

static bool parse_bits(Context *context, const Option *option, const char *value, void *field) {
    if (!parse_choice(context, option, value, field)) return false;
    *(int *)field = *value - '0';
    return true;
}

static bool parse_prefix(Context *context, const Option *option, const char *value, void *field) {
    if (strcmp(identifier_from(context, value), value) != 0) return refuse(context, option, value, "a C identifier");
    return parse_string(context, option, value, field);
}

static bool parse_report(Context *context, const Option *option, const char *value, void *field) {
    if (!path_has_extension(value, ".json") && !path_has_extension(value, ".html") && !path_is_stream(value))
        return refuse(context, option, value, "a .json or .html file");
    return parse_string(context, option, value, field);
}

static bool parse_count(Context *context, const Option *option, const char *value, void *field) {
    char *end;
    long count = strtol(value, &end, 10);
    if (*end || count < 1 || count > option->most)
        return refuse(context, option, value, arena_format(context, "a number from 1 to %d", option->most));
    *(int *)field = (int)count;
    return true;
}

static bool parse_size(Context *context, const Option *option, const char *value, void *field) {
    static const char units[] = "KMG";
    char *end;
    double size = strtod(value, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) size = ldexp(size, 10 * (int)(unit - units + 1));
    const char *rest = unit ? end + 1 : end;
    bool ends_well = !*rest || strcasecmp(rest, "B") == 0 || (unit && strcasecmp(rest, "iB") == 0);
    if (!ends_well || !(size >= 1 && size < 0x1p62))
        return refuse(context, option, value, "a positive size such as 65536, 64K or 1.5M");
    *(int64_t *)field = (int64_t)size;
    return true;
}

static bool parse_work(Context *context, const Option *option, const char *value, void *field) {
    int64_t work = 0;
    if (!parse_size(context, option, value, &work)) return false;
    if (work < LEAST_STEP_WORK || work > MOST_STEP_WORK)
        return refuse(context, option, value, "from 256 to 1G operations");
    *(int64_t *)field = work;
    return true;
}

/* The name becomes the end of a parameter's, so it must be one that the header can use as it is. */
static bool parse_bank(Context *context, const Option *option, const char *value, void *field) {
    size_t length = strcspn(value, "=");
    if (strchr(value, '=') != strrchr(value, '='))
        return refuse(context, option, value,
                      "one bank each time that it is given, as in --ram dtcm=32K --ram sram=1M");
    const char *wanted = arena_format(context, BANK_PARAMETER "%.*s", (int)length, value);
    const char *parameter = identifier_words(context, wanted);
    if (!value[length] || strcasecmp(parameter, wanted) != 0)
        return refuse(context, option, value,
                      arena_format(context, "a name of up to %zu letters and digits, and a size, as in dtcm=32K",
                                   LONGEST_PARAMETER - strlen(BANK_PARAMETER)));
    Bank bank = {parameter + strlen(BANK_PARAMETER)};
    if (!parse_size(context, option, value + length + 1, &bank.bytes)) return false;
    Banks *banks = field;
    for (int i = 0; i < banks->count; i++)
        if (strcmp(banks->items[i].name, bank.name) == 0)
            return diagnose_error(context, NOWHERE, "two banks of RAM are called '%s'", bank.name);
    if (banks->count == MOST_BANKS)
        return diagnose_error(context, NOWHERE, "there may be at most %d banks of RAM", MOST_BANKS);
    APPEND(context, banks->items, banks->count, bank);
    return true;
}

static bool parse_section(Context *context, const Option *option, const char *value, void *field) {
    static const char marks[] = "._$,";
    bool is_plain = !isdigit((unsigned char)*value) && value[strspn(value, marks)] && strlen(value) <= LONGEST_SECTION;
    for (const char *at = value; *at; at++) is_plain &= isalnum((unsigned char)*at) || strchr(marks, *at);
    if (!is_plain) return refuse(context, option, value, "the name of a section, such as .qspi");
    return parse_string(context, option, value, field);
}

static bool parse_bound(Context *context, const Option *option, const char *value, void *field) {
    char *end;
    double bound = strtod(value, &end);
    if (*end || !isfinite(bound) || bound <= 0)
        return refuse(context, option, value, "a positive number such as 0.005");
    *(double *)field = bound;
    return true;
}

/* An extent that starts with a letter is the name of a run-time length. */
static bool parse_extents(Context *context, const char *text, ShapeBinding *shape) {
    Type *type = &shape->type;
    for (size_t length; *text; text += length + (text[length] == ',')) {
        if (type->rank == MAX_SOURCE_RANK) return false;
        length = strcspn(text, ",");
        char *end;
        int64_t extent = strtoll(text, &end, 10);
        bool is_name = isalpha((unsigned char)*text) || *text == '_';
        if (!is_name && (extent < 1 || end != text + length)) return false;
        if (is_name) shape->names[type->rank] = arena_string(context, text, length);
        type->shape[type->rank++] = is_name ? UNKNOWN_EXTENT : extent;
    }
    return true;
}

static bool parse_shape(Context *context, const Option *option, const char *value, void *field) {
    const char *equals = strrchr(value, '=');
    ShapeBinding shape = {0};
    if (!equals || equals == value || !parse_extents(context, equals + 1, &shape))
        return refuse(
            context, option, value,
            arena_format(context, "a name and up to %d positive extents, as in x=1,3,224,224", MAX_SOURCE_RANK));
    shape.name = arena_string(context, value, (size_t)(equals - value));
    Shapes *shapes = field;
    for (int i = 0; i < shapes->count; i++) {
        if (strcmp(shapes->items[i].name, shape.name) != 0) continue;
        shapes->items[i] = shape;
        return true;
    }
    APPEND(context, shapes->items, shapes->count, shape);
    return true;
}

static int count_stars(const char *text) {
    int count = 0;
    for (; *text; text++) count += *text == '*';
    return count;
}

static bool parse_state(Context *context, const Option *option, const char *value, void *field) {
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || !equals[1] || count_stars(value) > 2 ||
        count_stars(value) != 2 * count_stars(equals))
        return refuse(context, option, value, "an output and an input, as in next_h=h or present.*=past.*");
    return parse_strings(context, option, value, field);
}

static bool parse_length(Context *context, const Option *option, const char *value, void *field) {
    const char *equals = strrchr(value, '=');
    char *end = NULL;
    int64_t bound = equals && equals != value ? strtoll(equals + 1, &end, 10) : 0;
    if (bound < LEAST_BOUND || bound > MOST_BOUND || *end)
        return refuse(
            context, option, value,
            arena_format(context, "a name and a length from %d to %d, as in seq=512", LEAST_BOUND, MOST_BOUND));
    const char *name = arena_string(context, value, (size_t)(equals - value));
    LengthBounds *bounds = field;
    int place = 0;
    while (place < bounds->count && strcmp(bounds->items[place].name, name) != 0) place++;
    if (place == MOST_LENGTHS) return diagnose_error(context, NOWHERE, "there may be at most %d lengths", MOST_LENGTHS);
    if (place == bounds->count) APPEND(context, bounds->items, bounds->count, (Length){name});
    bounds->items[place].bound = bound;
    return true;
}

static bool parse_setting(Context *context, const Option *option, const char *value, void *field) {
    const char *equals = strrchr(value, '=');
    if (!equals || equals == value || !equals[1])
        return refuse(context, option, value, "a name and a value, as in rate=16000");
    Settings *settings = field;
    ValueBinding setting = {arena_string(context, value, (size_t)(equals - value)),
                            arena_string(context, equals + 1, strlen(equals + 1))};
    APPEND(context, settings->items, settings->count, setting);
    return true;
}

#define FIELD(name) offsetof(Options, name)

// clang-format off
static const Option table[] = {
    {{"output-file", "FILE", "Where the result goes; - is standard output"},
     parse_string, FIELD(output)},
    {{"weights", "FILE", "Bind parameters from a .safetensors, .npz or .params file (repeatable)"},
     parse_strings, FIELD(weights)},
    {{"shape", "NAME=1,3,8,8", "Fix an input's unknown dimensions (repeatable)"},
     parse_shape, FIELD(shapes)},
    {{"bound", "NAME=MAX", "The dimension NAME is given at each call, up to MAX (repeatable)"},
     parse_length, FIELD(bounds)},
    {{"state", "OUTPUT=INPUT", "The output of one call is that input of the next (repeatable)"},
     parse_state, FIELD(states)},
    {{"set", "NAME=VALUE", "Make a scalar input a constant (repeatable)"},
     parse_setting, FIELD(settings)},
    {{"output", "NAME", "Compute only this output (repeatable); without -o, any other value is the file"},
     parse_strings, FIELD(selected)},
    {{"signature", "NAME", "The entry point to compile, of a TensorFlow Lite model or a Relax module"},
     parse_string, FIELD(signature)},
    {{"input", "[NAME=]FILE", "Samples in a .npy, .npz or .safetensors file (repeatable)"},
     parse_strings, FIELD(inputs)},

    {{"precision", "auto|bf16|fp16|fp32|int8", "auto, the default, measures where 16 bits will do; int8 needs --input"},
     parse_choice, FIELD(precision)},
    {{"out-dtype", "fp32", "Convolutions and matrix products give float32 results"},
     parse_choice, FIELD(out_dtype)},
    {{"weights-only", NULL, "Store weights in 16 bits and keep activations in float32"},
     parse_switch, FIELD(weights_only)},
    {{"weight-bits", "8|4", "Store the weights of products and embedding tables as integers with scales"},
     parse_bits, FIELD(weight_bits)},
    {{"narrow-io", NULL, "Give float32 inputs and outputs the 16-bit type, or int8"},
     parse_switch, FIELD(narrow_io)},
    {{"policy", "FILE", "Precisions by operator and by node, as JSON"},
     parse_string, FIELD(policy)},

    {{"target", "TRIPLE", "The architecture and system; this machine's by default"},
     parse_string, FIELD(triple)},
    {{"cpu", "NAME", "The processor, such as haswell or cortex-m4, or a list: haswell,znver4"},
     parse_string, FIELD(cpu)},
    {{"features", "+A,-B", "Turn features of the processor on and off"},
     parse_string, FIELD(features)},
    {{"float-abi", "hard|softfp|soft", "The floating-point ABI of a microcontroller"},
     parse_word, FIELD(float_abi)},
    {{"imitate", "CPU", "Use another processor's kernels, in this one's instructions, to test them"},
     parse_string, FIELD(imitate)},
    {{"threads", "N", "Also emit PREFIX_run_parallel, split for N workers"},
     parse_count, FIELD(threads), .most = MAX_THREADS},
    {{"convolution", "auto|direct", "Whether convolutions may use Winograd's algorithm"},
     parse_choice, FIELD(convolution)},
    {{"offload", "dnnl", "Call oneDNN for convolutions and matrix products"},
     parse_choice, FIELD(offload)},
    {{"reproducible", NULL, "Give the same output bits on every target"},
     parse_switch, FIELD(reproducible)},

    {{"max-ram", "SIZE", "Fit workspace, stack, inputs and outputs in SIZE, such as 64K, or fail"},
     parse_size, FIELD(max_ram)},
    {{"max-flash", "SIZE", "Fit code and weights in SIZE, or fail"},
     parse_size, FIELD(max_flash)},
    {{"max-error", "E", "Keep the relative error on the samples of --input at or under E, or fail"},
     parse_bound, FIELD(max_error)},

    {{"ram", "NAME=SIZE", "Spread the workspace over banks of RAM, named fastest first (repeatable)"},
     parse_bank, FIELD(banks)},
    {{"weights-section", "NAME", "Put the weights in this section of the object"},
     parse_section, FIELD(weights_section)},
    {{"weights-out", "FILE", "Write the weights to a file, which the caller loads, and not to the object"},
     parse_string, FIELD(weights_out), "compile"},
    {{"step-work", "N", "Also emit PREFIX_step, which does at most N operations of a run at a time"},
     parse_work, FIELD(step_work)},
    {{"hooks", NULL, "Call the application's PREFIX_before_kernel and PREFIX_after_kernel"},
     parse_switch, FIELD(hooks)},
    {{"self-test", NULL, "Also emit PREFIX_self_test, with the first sample and its expected outputs"},
     parse_switch, FIELD(self_test)},

    {{"name", "PREFIX", "The prefix of the C names; the output's stem by default"},
     parse_prefix, FIELD(name)},
    {{"header", "FILE", "Where the C stub goes; the output with .h by default"},
     parse_string, FIELD(header), "compile"},
    {{"emit", "obj|asm|llvm|ir|amp|kernels|plan", "An object, assembly, LLVM IR, or the model at an earlier stage"},
     parse_choice, FIELD(emit), "compile"},
    {{"report", "FILE", "Write sizes, precisions and the memory plan to a .json or .html file"},
     parse_report, FIELD(report)},
    {{"depfile", "FILE", "List every file read, for Make or Ninja"},
     parse_string, FIELD(depfile)},
    {{"json", NULL, "Print JSON in place of a table"},
     parse_switch, FIELD(json), "bench|compare"},
    {{"repeats", "N", "Time N calls; by default, as many as fit in a second"},
     parse_count, FIELD(repeats), "bench", MAX_REPEATS},
};
// clang-format on

static_assert(COUNT(table) <= 64, "Options.given has a bit for each row");

const AmpcUsage *ampc_option(int index) {
    return index >= 0 && index < COUNT(table) ? &table[index].usage : NULL;
}

static bool refuse_unknown(Context *context, const char *name) {
    Suggestion suggestion = {.wrong = name};
    for (int i = 0; i < COUNT(table); i++) suggestion_offer(&suggestion, table[i].usage.name);
    if (!suggestion.best) return diagnose_error(context, NOWHERE, "unknown option '--%s'", name);
    return diagnose_error(context, NOWHERE, "unknown option '--%s'; did you mean '--%s'?", name, suggestion.best);
}

bool options_set(Context *context, Options *options, const char *name, const char *value) {
    int row = 0;
    while (row < COUNT(table) && strcmp(table[row].usage.name, name) != 0) row++;
    if (row == COUNT(table)) return refuse_unknown(context, name);
    const Option *option = &table[row];
    if (!option->usage.arguments && value) return refuse(context, option, value, "no value");
    /* A build system may well pass an empty list of features. */
    if (option->usage.arguments && (!value || (!*value && option->offset != FIELD(features))))
        return diagnose_error(context, NOWHERE, "--%s needs a value: %s", name, option->usage.arguments);
    if (!option->parse(context, option, value, (char *)options + option->offset)) return false;
    options->given |= UINT64_C(1) << row;
    return true;
}

bool options_check(Context *context, const Options *options, const char *command) {
    if (!options->model) return diagnose_error(context, NOWHERE, "no model was given");
    for (int i = 0; i < COUNT(table); i++)
        if ((options->given >> i & 1) && table[i].commands && !place_in(table[i].commands, command))
            return diagnose_error(context, NOWHERE, "--%s is an option of %s, not of %s", table[i].usage.name,
                                  table[i].commands, command);
    if (options->signature && !path_has_extension(options->model, ".tflite") &&
        !path_has_extension(options->model, ".py"))
        return diagnose_error(context, NOWHERE, "--signature is only for a .tflite model, or TVMScript in a .py file");
    if (options->max_error > 0 && !options->inputs.count)
        return diagnose_error(context, NOWHERE, "--max-error needs samples to measure on: give them with --input");
    if (options->offload && (options->reproducible || options->max_ram))
        return diagnose_error(context, NOWHERE, "--offload cannot go with --%s: oneDNN %s",
                              options->reproducible ? "reproducible" : "max-ram",
                              options->reproducible ? "orders its sums as it likes" : "takes memory from the heap");
    if (options->offload && (options->weights_out || options->step_work))
        return diagnose_error(context, NOWHERE, "--offload cannot go with --%s: oneDNN %s",
                              options->weights_out ? "weights-out" : "step-work",
                              options->weights_out ? "keeps a copy of the weights" : "runs each layer whole");
    if (options->weights_out && options->weights_section)
        return diagnose_error(
            context, NOWHERE,
            "--weights-section has nothing to hold, since --weights-out takes the weights out of the object");
    bool is_int8 = options->precision == PRECISION_INT8;
    if (is_int8 && !options->inputs.count)
        return diagnose_error(context, NOWHERE,
                              "--precision int8 takes its ranges from samples: give them with --input");
    if (is_int8 && options->weights_only)
        return diagnose_error(context, NOWHERE,
                              "for 8-bit weights alone, use --weight-bits 8 in place of --precision int8");
    if (options->offload && (is_int8 || options->weight_bits))
        return diagnose_error(context, NOWHERE, "--%s cannot go with --offload: oneDNN is given float weights",
                              is_int8 ? "precision int8" : "weight-bits");
    if (options->precision == PRECISION_FLOAT32 && (options->weights_only || options->narrow_io))
        return diagnose_error(context, NOWHERE, "--%s needs a 16-bit type, but --precision is fp32",
                              options->weights_only ? "weights-only" : "narrow-io");
    return true;
}

/* errors.c - write a comparison's figures as JSON. */
#include "driver/report/errors.h"

#include <math.h>

/* JSON has no infinity, and a null would pass a test such as `error <= bound` in JavaScript or jq. */
static void add_measure(cJSON *object, const char *key, double value) {
    cJSON_AddNumberToObject(object, key, fmin(value, 1e308));
}

static void add_sample(cJSON *object, const char *key, int64_t sample) {
    if (sample == NO_SAMPLE)
        cJSON_AddNullToObject(object, key);
    else
        json_add_integer(object, key, sample);
}

void json_add_comparison(Context *context, cJSON *root, const Comparison *comparison) {
    add_measure(root, "error", comparison->error);
    json_add_integer(root, "samples", comparison->sample_count);
    json_add_integer(root, "unpadded_weight_bytes", comparison->weight_bytes);
    cJSON *alternatives = cJSON_AddArrayToObject(root, "alternatives");
    for (int i = 0; i < comparison->alternative_count; i++) {
        const Alternative *alternative = &comparison->alternatives[i];
        cJSON *row = json_add_row(alternatives);
        json_add_text(context, row, "weights", format_traits[alternative->format].name);
        json_add_integer(row, "unpadded_weight_bytes", alternative->weight_bytes);
        add_measure(row, "error", alternative->error);
    }
    const OperatorError *fault = comparison->first_fault;
    if (!fault) {
        cJSON_AddNullToObject(root, "first_fault");
        return;
    }
    cJSON *object = cJSON_AddObjectToObject(root, "first_fault");
    json_add_text(context, object, "id", fault->node->origin.id);
    json_add_integer(object, "line", fault->node->origin.span.line);
    json_add_text(context, object, "kind", first_faulty_sample(fault) == fault->first_overflow ? "overflow" : "nan");
    json_add_integer(object, "sample", first_faulty_sample(fault));
}

void json_add_output_error(cJSON *row, const OutputError *output) {
    add_measure(row, "error", output->error);
    add_measure(row, "max_abs_error", output->largest_difference);
    add_measure(row, "cosine", output->cosine);
    add_measure(row, "top1_agreement", output->top1_agreement);
}

void json_add_operator_error(cJSON *row, const OperatorError *entry) {
    add_measure(row, "error", entry->error);
    add_measure(row, "error_share", entry->share);
    add_measure(row, "min", entry->least);
    add_measure(row, "max", entry->greatest);
    add_measure(row, "fp16_headroom", entry->headroom);
    add_sample(row, "first_overflow", entry->first_overflow);
    add_sample(row, "first_nan", entry->first_nan);
}

void json_add_formats(Context *context, cJSON *row, const Formats *formats) {
    cJSON *object = cJSON_AddObjectToObject(row, "formats");
    json_add_text(context, object, "operands", format_traits[formats->operands].name);
    json_add_text(context, object, "weights", format_traits[formats_of_weights(formats)].name);
    json_add_text(context, object, "result", format_traits[formats->result].name);
    if (formats->sums) json_add_text(context, object, "sums", format_traits[formats->sums].name);
}

/* A result that goes straight into the next operator of its kernel has no type of its own, so the operands' stands. */
Dtype dtype_to_show(const Build *build, const Node *rewritten, const Formats *formats) {
    Format format = formats->result || build->rewrite.wide_results ? formats->result : formats->operands;
    return rewritten->type.dtype == DTYPE_FLOAT32 ? format_traits[format].dtype : rewritten->type.dtype;
}

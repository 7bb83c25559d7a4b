/* policy_formats.c - read and write one rule's formats, with the ranges and statistics that integer formats need. */
#include "amp/policy_formats.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Context *context;
    const char *path, *owner;
    Formats formats;
    Calibration calibration;
    int deviation_count;
} Reader;

static bool refuse(const Reader *reader, const cJSON *item, const char *wanted) {
    return diagnose_error(reader->context, NOWHERE, "%s: in \"%s\", \"%s\" must be %s", reader->path, reader->owner,
                          item->string, wanted);
}

static bool is_float(const cJSON *item) {
    return cJSON_IsNumber(item) && fabs(item->valuedouble) <= FLT_MAX;
}

bool range_read(Context *context, const char *path, const char *owner, const cJSON *item, Range *range) {
    if (cJSON_IsArray(item) && cJSON_GetArraySize(item) == 2 && is_float(item->child) && is_float(item->child->next)) {
        *range = (Range){(float)item->child->valuedouble, (float)item->child->next->valuedouble};
        if (range->least <= 0 && range->greatest >= 0 && range->least < range->greatest) return true;
    }
    return diagnose_error(context, NOWHERE,
                          "%s: a range in \"%s\" must be two different numbers that span 0, as in [-1, 6]", path,
                          owner);
}

static bool read_format(const Reader *reader, const cJSON *item, Format most, Format *format) {
    const char *name = cJSON_GetStringValue(item);
    for (*format = 0; name && *format <= most; ++*format)
        if (strcmp(name, format_traits[*format].name) == 0) return true;
    return refuse(reader, item,
                  most == FORMAT_INT4 ? "\"bf16\", \"fp16\", \"fp32\", \"int8\" or \"int4\""
                                      : "\"bf16\", \"fp16\", \"fp32\" or \"int8\"");
}

static bool read_operands(Reader *reader, const cJSON *item) {
    return read_format(reader, item, FORMAT_INT8, &reader->formats.operands);
}

static bool read_weights(Reader *reader, const cJSON *item) {
    return read_format(reader, item, FORMAT_INT4, &reader->formats.weights);
}

static bool read_result(Reader *reader, const cJSON *item) {
    return read_format(reader, item, FORMAT_INT8, &reader->formats.result);
}

static bool read_sums(Reader *reader, const cJSON *item) {
    const char *name = cJSON_GetStringValue(item);
    reader->formats.sums = name && strcmp(name, "fp16") == 0 ? FORMAT_FLOAT16 : FORMAT_FLOAT32;
    return reader->formats.sums || (name && strcmp(name, "fp32") == 0) || refuse(reader, item, "\"fp16\" or \"fp32\"");
}

static bool read_result_range(Reader *reader, const cJSON *item) {
    return range_read(reader->context, reader->path, reader->owner, item, &reader->calibration.result);
}

static bool read_operand_ranges(Reader *reader, const cJSON *item) {
    if (!cJSON_IsArray(item) || cJSON_GetArraySize(item) != 2) return refuse(reader, item, "a list of two ranges");
    Range *ranges = reader->calibration.operands;
    return range_read(reader->context, reader->path, reader->owner, item->child, &ranges[0]) &&
           range_read(reader->context, reader->path, reader->owner, item->child->next, &ranges[1]);
}

static bool read_floats(const Reader *reader, const cJSON *item, const float **values, int *count) {
    float *read = NULL;
    for (const cJSON *each = cJSON_IsArray(item) ? item->child : NULL; each && is_float(each); each = each->next)
        APPEND(reader->context, read, *count, (float)each->valuedouble);
    *values = read;
    return (cJSON_IsArray(item) && *count == cJSON_GetArraySize(item)) || refuse(reader, item, "a list of numbers");
}

static bool read_means(Reader *reader, const cJSON *item) {
    return read_floats(reader, item, &reader->calibration.means, &reader->calibration.channel_count);
}

static bool read_deviations(Reader *reader, const cJSON *item) {
    return read_floats(reader, item, &reader->calibration.deviations, &reader->deviation_count);
}

static const struct {
    const char *name;
    bool (*read)(Reader *reader, const cJSON *item);
} keys[] = {{"operands", read_operands},
            {"weights", read_weights},
            {"result", read_result},
            {"sums", read_sums},
            {"operand_ranges", read_operand_ranges},
            {"result_range", read_result_range},
            {"means", read_means},
            {"deviations", read_deviations}};

static bool read_key(Reader *reader, const cJSON *item) {
    Suggestion suggestion = {.wrong = item->string};
    for (int i = 0; i < COUNT(keys); i++) {
        if (strcmp(keys[i].name, item->string) == 0) return keys[i].read(reader, item);
        suggestion_offer(&suggestion, keys[i].name);
    }
    const char *hint = suggestion.best ? arena_format(reader->context, "; did you mean \"%s\"?", suggestion.best) : "";
    return diagnose_error(reader->context, NOWHERE, "%s: the rule for \"%s\" can have no key \"%s\"%s", reader->path,
                          reader->owner, item->string, hint);
}

static bool is_given(Range range) {
    return range.least < range.greatest;
}

/* NULL, or what is wrong with the keys taken together. */
static const char *find_conflict(const Reader *reader, bool names_weights) {
    const Formats *formats = &reader->formats;
    const Calibration *calibration = &reader->calibration;
    if (formats->operands == FORMAT_INT8 && names_weights && !format_is_integer(formats->weights))
        return "has int8 operands, so its weights are int8 or int4";
    if (formats->operands && formats->operands != FORMAT_INT8 && names_weights && formats->weights != formats->operands)
        return "has 16-bit operands, so its weights have their type";
    if (formats->sums && formats->operands != FORMAT_FLOAT16) return "has fp16 sums, so its operands are fp16";
    if (formats->operands == FORMAT_INT8 && !is_given(calibration->operands[0])) return "needs \"operand_ranges\"";
    if (formats->result == FORMAT_INT8 && !is_given(calibration->result)) return "needs a \"result_range\"";
    return reader->deviation_count == calibration->channel_count ? NULL : "needs as many deviations as means";
}

bool formats_read(Context *context, const char *path, const cJSON *object, PolicyRule *rule) {
    Reader *reader = NEW(context, Reader);
    *reader = (Reader){context, path, object->string};
    for (const cJSON *item = object->child; item; item = item->next)
        if (!read_key(reader, item)) return false;
    rule->formats = &reader->formats;
    rule->calibration = &reader->calibration;
    const char *conflict = find_conflict(reader, cJSON_HasObjectItem(object, "weights"));
    return !conflict || diagnose_error(context, NOWHERE, "%s: \"%s\" %s", path, object->string, conflict);
}

/* With the fewest digits that read back as the same float. */
static cJSON *floats_json(const float *values, int count) {
    cJSON *array = cJSON_CreateArray();
    for (int i = 0; i < count; i++) {
        double shortest = values[i];
        for (int digits = FLT_DECIMAL_DIG; digits >= 3; digits--) {
            char text[32];
            (void)snprintf(text, sizeof text, "%.*g", digits, values[i]);
            if ((float)strtod(text, NULL) == values[i]) shortest = strtod(text, NULL);
        }
        cJSON_AddItemToArray(array, cJSON_CreateNumber(shortest));
    }
    return array;
}

cJSON *range_json(Range range) {
    return floats_json((const float[]){range.least, range.greatest}, 2);
}

cJSON *formats_json(Context *context, const PolicyRule *rule) {
    const Formats *formats = rule->formats;
    const Calibration *calibration = rule->calibration;
    cJSON *object = cJSON_CreateObject();
    if (formats->operands) json_add_text(context, object, "operands", format_traits[formats->operands].name);
    if (formats->weights) json_add_text(context, object, "weights", format_traits[formats->weights].name);
    if (formats->result) json_add_text(context, object, "result", format_traits[formats->result].name);
    if (formats->sums) json_add_text(context, object, "sums", format_traits[formats->sums].name);
    if (formats->operands == FORMAT_INT8) {
        cJSON *ranges = cJSON_AddArrayToObject(object, "operand_ranges");
        for (int i = 0; i < 2; i++) cJSON_AddItemToArray(ranges, range_json(calibration->operands[i]));
    }
    if (formats->result == FORMAT_INT8) cJSON_AddItemToObject(object, "result_range", range_json(calibration->result));
    if (format_is_integer(formats_of_weights(formats)) && calibration && calibration->channel_count) {
        cJSON_AddItemToObject(object, "means", floats_json(calibration->means, calibration->channel_count));
        cJSON_AddItemToObject(object, "deviations", floats_json(calibration->deviations, calibration->channel_count));
    }
    return object;
}

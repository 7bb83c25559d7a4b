/* policy_file.c - a policy as JSON. Every key is checked, since a misspelt rule would silently cost accuracy. */
#include <string.h>

#include "amp/policy_formats.h"
#include "support/json.h"

static const char *const class_names[] = {
    [CLASS_NEVER] = "never", [CLASS_FOLLOW] = "follow", [CLASS_ALWAYS] = "always"};

/* -1 if it is not among them. */
static int find_name(const char *const *names, int count, const char *name) {
    for (int i = 0; name && i < count; i++)
        if (names[i] && strcmp(names[i], name) == 0) return i;
    return -1;
}

const char *precision_name(Dtype dtype) {
    return format_traits[format_of_dtype(dtype)].name;
}

static void delete_json(void *json) {
    cJSON_Delete(json);
}

static bool refuse_value(Context *context, const Policy *policy, const cJSON *item, const char *wanted) {
    const char *given = cJSON_IsString(item) ? arena_format(context, ", not \"%.60s\"", item->valuestring) : "";
    return diagnose_error(context, NOWHERE, "%s: \"%s\" must be %s%s", policy->path, item->string, wanted, given);
}

static bool keys_are_distinct(Context *context, const Policy *policy, const cJSON *object) {
    NameTable seen = {.context = context};
    for (cJSON *item = object->child; item; item = item->next) {
        NameEntry *entry = name_table_enter(&seen, item->string, strlen(item->string));
        if (entry->value)
            return diagnose_error(context, NOWHERE, "%s: \"%s\" is given twice", policy->path, item->string);
        entry->value = item;
    }
    return true;
}

static bool read_rule(Context *context, const Policy *policy, const cJSON *item, PolicyRule *rule) {
    rule->name = item->string;
    if (cJSON_IsObject(item) && policy->version >= POLICY_WITH_FORMATS) {
        return keys_are_distinct(context, policy, item) && formats_read(context, policy->path, item, rule);
    }
    int found = find_name(class_names, COUNT(class_names), cJSON_GetStringValue(item));
    if (found >= 0) {
        rule->precision = (PrecisionClass)found;
        return true;
    }
    refuse_value(context, policy, item, "\"always\", \"follow\" or \"never\"");
    return cJSON_IsObject(item) && diagnose_note(context, NOWHERE, "a rule that names formats needs \"version\": 2");
}

static bool read_rules(Context *context, const Policy *policy, const cJSON *object, PolicyRule **rules, int *count) {
    if (!cJSON_IsObject(object)) return refuse_value(context, policy, object, "an object of names and classes");
    for (const cJSON *item = object->child; item; item = item->next) {
        PolicyRule rule = {0};
        if (!read_rule(context, policy, item, &rule)) return false;
        APPEND(context, *rules, *count, rule);
    }
    return keys_are_distinct(context, policy, object);
}

static bool read_nodes(Context *context, Policy *policy, const cJSON *item) {
    return read_rules(context, policy, item, &policy->nodes, &policy->node_count);
}

static bool read_operators(Context *context, Policy *policy, const cJSON *item) {
    if (!read_rules(context, policy, item, &policy->operators, &policy->operator_count)) return false;
    for (int i = 0; i < policy->operator_count; i++) {
        const char *name = policy->operators[i].name;
        const Operator *op = operator_named(name);
        if (!op) {
            diagnose_unknown_operator(context, NOWHERE, name);
            return diagnose_note(context, NOWHERE,
                                 "it is named in %s, whose \"ops\" takes the names that --emit ir shows", policy->path);
        }
        if (op->precision == CLASS_NONE)
            return diagnose_error(context, NOWHERE, "%s: %s has no class, and cannot be given one", policy->path, name);
    }
    return true;
}

static bool read_precision(Context *context, Policy *policy, const cJSON *item) {
    const char *name = cJSON_GetStringValue(item);
    for (Format format = 0; name && !format_is_integer(format); format++)
        if (strcmp(name, format_traits[format].name) == 0) policy->precision = format_traits[format].dtype;
    return policy->precision || refuse_value(context, policy, item, "\"bf16\", \"fp16\" or \"fp32\"");
}

static bool read_interface(Context *context, Policy *policy, const cJSON *item) {
    if (policy->version < POLICY_WITH_FORMATS || !cJSON_IsArray(item))
        return refuse_value(context, policy, item, "a list of ranges, in version 2");
    for (const cJSON *each = item->child; each; each = each->next) {
        Range range;
        if (!range_read(context, policy->path, item->string, each, &range)) return false;
        APPEND(context, policy->interface_ranges, policy->interface_range_count, range);
    }
    return true;
}

static bool read_graph_hash(Context *context, Policy *policy, const cJSON *item) {
    policy->graph_hash = cJSON_GetStringValue(item);
    return policy->graph_hash || refuse_value(context, policy, item, "a string");
}

static bool read_version(Context *context, Policy *policy, const cJSON *item) {
    double version = cJSON_GetNumberValue(item);
    if (version != POLICY_WITH_CLASSES && version != POLICY_WITH_FORMATS)
        return refuse_value(context, policy, item, "the number 1 or 2, which is all that this release reads");
    policy->version = (int)version;
    return true;
}

static const struct {
    const char *name;
    bool (*read)(Context *context, Policy *policy, const cJSON *item);
} keys[] = {{"version", read_version}, {"precision", read_precision}, {"ops", read_operators},
            {"nodes", read_nodes},     {"interface", read_interface}, {"graph", read_graph_hash}};

static bool read_key(Context *context, Policy *policy, const cJSON *item) {
    Suggestion suggestion = {.wrong = item->string};
    for (int i = 0; i < COUNT(keys); i++) {
        if (strcmp(keys[i].name, item->string) == 0) return keys[i].read(context, policy, item);
        suggestion_offer(&suggestion, keys[i].name);
    }
    return diagnose_error(context, NOWHERE, "%s: a policy has no key \"%s\"%s", policy->path, item->string,
                          suggestion.best ? arena_format(context, "; did you mean \"%s\"?", suggestion.best) : "");
}

static const cJSON *parse_json(Context *context, const char *path, Bytes json) {
    const char *text = arena_string(context, (const char *)json.data, json.size), *end = text;
    cJSON *root = cJSON_ParseWithLengthOpts(text, json.size + 1, &end, true);
    context_defer(context, delete_json, root);
    if (root) return root;
    int line = 1;
    for (const char *c = text; c < end; c++) line += *c == '\n';
    diagnose_error(context, NOWHERE, "%s: line %d is not valid JSON in UTF-8", path, line);
    if (json.size)
        diagnose_note(context, NOWHERE, "JSON has no comments, single quotes or commas before a closing bracket");
    return NULL;
}

static bool read_policy(Context *context, Policy *policy, const cJSON *root) {
    const cJSON *version = cJSON_GetObjectItemCaseSensitive(root, "version");
    if (!cJSON_IsObject(root) || !version)
        return diagnose_error(context, NOWHERE, "%s: a policy is a JSON object with \"version\": 1", policy->path);
    /* The version first: a later one may have keys that this release would only call unknown. */
    if (!read_version(context, policy, version) || !keys_are_distinct(context, policy, root)) return false;
    for (const cJSON *item = root->child; item; item = item->next)
        if (!read_key(context, policy, item)) return false;
    return true;
}

Policy *policy_parse(Context *context, const char *path, Bytes json) {
    Policy *policy = NEW(context, Policy);
    policy->path = path;
    const cJSON *root = parse_json(context, path, json);
    return root && read_policy(context, policy, root) ? policy : NULL;
}

static cJSON *rule_json(Context *context, const PolicyRule *rule) {
    return rule->formats ? formats_json(context, rule) : cJSON_CreateString(class_names[rule->precision]);
}

/* Names go in byte for byte, since they must match the model's when read back. */
static void add_rules(Context *context, cJSON *root, const char *key, const PolicyRule *rules, int count) {
    cJSON *object = cJSON_AddObjectToObject(root, key);
    for (int i = 0; i < count; i++)
        if (!cJSON_AddItemToObject(object, rules[i].name, rule_json(context, &rules[i])))
            context_out_of_memory(context);
}

Bytes policy_print(Context *context, const Policy *policy) {
    cJSON *root = json_document(context);
    cJSON_SetNumberHelper(cJSON_GetObjectItem(root, "version"), policy->version);
    if (policy->precision) json_add_text(context, root, "precision", precision_name(policy->precision));
    if (policy->graph_hash) json_add_text(context, root, "graph", policy->graph_hash);
    cJSON *ranges = policy->interface_range_count ? cJSON_AddArrayToObject(root, "interface") : NULL;
    for (int i = 0; i < policy->interface_range_count; i++)
        cJSON_AddItemToArray(ranges, range_json(policy->interface_ranges[i]));
    add_rules(context, root, "ops", policy->operators, policy->operator_count);
    add_rules(context, root, "nodes", policy->nodes, policy->node_count);
    return json_print(context, root);
}

/* policy.c - apply a policy to a graph's calls, and tell whether it was made for that graph. */
#include "amp/policy.h"

#include <inttypes.h>
#include <string.h>

#include "ir/quantization.h"

static void index_rules(NameTable *table, const PolicyRule *rules, int count) {
    for (int i = 0; i < count; i++)
        name_table_enter(table, rules[i].name, strlen(rules[i].name))->value = (void *)&rules[i];
}

PolicyIndex policy_index(Context *context, const Policy *policy) {
    PolicyIndex index = {.operators.context = context, .nodes.context = context};
    if (policy) {
        index_rules(&index.operators, policy->operators, policy->operator_count);
        index_rules(&index.nodes, policy->nodes, policy->node_count);
    }
    return index;
}

void policy_add_node(Context *context, Policy *policy, PolicyIndex *index, PolicyRule rule) {
    APPEND(context, policy->nodes, policy->node_count, rule);
    index_rules(&index->nodes, arena_copy(context, &rule, sizeof rule), 1);
}

static const NameEntry *find(const NameTable *table, const char *name) {
    return name ? name_table_find(table, name, strlen(name)) : NULL;
}

const PolicyRule *policy_rule(const PolicyIndex *index, const Node *call) {
    const NameEntry *entry = find(&index->nodes, call->origin.id);
    if (!entry) entry = find(&index->nodes, call->origin.family);
    if (!entry) entry = find(&index->operators, call->op->name);
    return entry ? entry->value : NULL;
}

PrecisionClass policy_class(const PolicyIndex *index, const Node *call) {
    const PolicyRule *rule = policy_rule(index, call);
    return rule && !rule->formats ? rule->precision : call->op->precision;
}

const Formats *policy_formats(const PolicyIndex *index, const Node *call) {
    const PolicyRule *rule = policy_rule(index, call);
    return rule ? rule->formats : NULL;
}

bool policy_names_formats(const Policy *policy) {
    for (int i = 0; policy && i < policy->operator_count + policy->node_count; i++)
        if (i < policy->node_count ? policy->nodes[i].formats : policy->operators[i - policy->node_count].formats)
            return true;
    return false;
}

bool policy_multiplies_int8(const Policy *policy) {
    for (int i = 0; policy && i < policy->node_count; i++)
        if (policy->nodes[i].formats && policy->nodes[i].formats->operands == FORMAT_INT8) return true;
    return false;
}

Policy *policy_from_plan(Context *context, const Graph *graph, const PrecisionPlan *plan, const Policy *start) {
    static const Formats wide = {0};
    Policy *policy = NEW(context, Policy);
    *policy = (Policy){.version = POLICY_WITH_FORMATS, .precision = DTYPE_FLOAT32};
    policy->interface_ranges = (Range *)plan->interface.ranges;
    policy->interface_range_count = plan->interface.range_count;
    PolicyIndex given = policy_index(context, start), written = policy_index(context, policy);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *call = graph->nodes[i];
        if (call->kind != NODE_CALL || exemption(call) || find(&written.nodes, call->origin.id)) continue;
        const Formats *inherited = policy_formats(&written, call); /* a rule reaches the later calls of its family */
        PolicyRule rule = {call->origin.id, policy_class(&given, call), &plan->choices[i].formats,
                           plan->choices[i].calibration};
        if (rule.precision == CLASS_NEVER && call->op->precision != CLASS_NEVER)
            rule.formats = NULL;
        else if (!formats_have_integers(rule.formats) &&
                 memcmp(rule.formats, inherited ? inherited : &wide, sizeof wide) == 0 &&
                 policy_class(&written, call) == call->op->precision)
            continue;
        policy_add_node(context, policy, &written, rule);
    }
    return policy;
}

static bool diagnose_unknown_node(Context *context, const Policy *policy, const Graph *graph, const char *id) {
    Suggestion suggestion = {.wrong = id};
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->kind == NODE_CALL) suggestion_offer(&suggestion, graph->nodes[i]->origin.id);
    diagnose_error(context, NOWHERE, "%s: the model has no node '%s'%s", policy->path, id,
                   suggestion.best ? arena_format(context, "; did you mean '%s'?", suggestion.best) : "");
    if (policy->graph_hash && !suggestion.best)
        diagnose_note(context, NOWHERE, "if the model's nodes have been renamed since, run ampc tune again");
    return diagnose_note(context, NOWHERE, "--report lists the id of every operator");
}

bool policy_check(Context *context, const Policy *policy, const Graph *graph) {
    const char *hash = graph_hash(context, graph);
    if (policy->graph_hash && strcmp(policy->graph_hash, hash) != 0) {
        diagnose_error(context, NOWHERE, "%s: this policy was made for a different graph (%s, where the model is %s)",
                       policy->path, policy->graph_hash, hash);
        return diagnose_note(context, NOWHERE, "run ampc tune again, or remove \"graph\" to use the policy as it is");
    }
    if (policy->interface_range_count && policy->interface_range_count != graph->input_count + graph->output_count)
        return diagnose_error(context, NOWHERE,
                              "%s: \"interface\" has %d ranges, but the model has %d inputs and outputs", policy->path,
                              policy->interface_range_count, graph->input_count + graph->output_count);
    NameTable ids = {.context = context};
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->kind == NODE_CALL) name_table_enter(&ids, node->origin.id, strlen(node->origin.id));
    }
    for (int i = 0; i < policy->node_count; i++)
        if (!find(&ids, policy->nodes[i].name))
            return diagnose_unknown_node(context, policy, graph, policy->nodes[i].name);
    return true;
}

/* The hash is FNV-1a. Policies store it, so what goes into it must never change: names rather than the numbers of
 * enumerations, and only the attributes that differ from their defaults, in any order. */
#define HASH_START UINT64_C(0xcbf29ce484222325)

static uint64_t hash_byte(uint64_t hash, uint8_t byte) {
    return (hash ^ byte) * UINT64_C(0x100000001b3);
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    do hash = hash_byte(hash, (uint8_t)*text);
    while (*text++);
    return hash;
}

static uint64_t hash_number(uint64_t hash, uint64_t number) {
    for (int shift = 0; shift < 64; shift += 8) hash = hash_byte(hash, (uint8_t)(number >> shift));
    return hash;
}

static uint64_t hash_call(Context *context, uint64_t hash, const Node *call, const uint64_t *hashes) {
    uint64_t attributes = 0;
    for (int slot = 0; slot < attribute_count(call->op->attributes); slot++) {
        const AttributeDefinition *row = &call->op->attributes[slot];
        if (!literal_equal(&call->attributes[slot], &row->fallback))
            attributes += hash_text(hash_text(HASH_START, row->name), literal_text(context, &call->attributes[slot]));
    }
    hash = hash_number(hash_number(hash_text(hash, call->op->name), attributes), (uint64_t)call->field);
    for (int i = 0; i < call->operand_count; i++) hash = hash_number(hash, hashes[call->operands[i]->index]);
    return hash;
}

const char *graph_hash(Context *context, const Graph *graph) {
    uint64_t *hashes = NEW_ARRAY(context, uint64_t, graph->node_count);
    uint64_t whole = HASH_START, inputs = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->op && node->op->only_checks) { /* it changes no value, and stored hashes were made without it */
            hashes[i] = hashes[node->operands[0]->index];
            continue;
        }
        hashes[i] = hash_text(hash_text(HASH_START, dtypes[node->type.dtype].name), shape_text(context, &node->type));
        if (node->kind == NODE_PARAMETER) hashes[i] = hash_number(hashes[i], inputs++);
        /* Dequantized weights count as the constant that they stand for. */
        if (node->kind != NODE_CALL || (node->from_constants && node_dequantizes(node))) continue;
        hashes[i] = hash_call(context, hashes[i], node, hashes);
        whole = hash_number(whole, hashes[i]);
    }
    for (int i = 0; i < graph->output_count; i++) whole = hash_number(whole, hashes[graph->outputs[i].node->index]);
    return arena_format(context, "%016" PRIx64, whole);
}

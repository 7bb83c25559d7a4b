/* comparison.c - measure a rewritten graph against its source, one sample at a time.
 * Outputs are measured on the graph exactly as it would be shipped; operators on probes, which fuse less. */
#include "amp/comparison.h"

#include <math.h>

#include "amp/rewrite.h"

Comparison *compare_outputs(Context *context, const Evaluator *evaluator, void *reference, const Graph *rewritten,
                            const char *activity) {
    evaluator->progress(evaluator->state, activity, 0, evaluator->sample_count);
    void *program = evaluator->load_shipped ? evaluator->load_shipped(context, evaluator->state, rewritten)
                                            : evaluator->load(context, evaluator->state, rewritten);
    if (!program) return NULL;
    Tally *tallies = NEW_ARRAY(context, Tally, rewritten->output_count);
    Agreement *agreements = NEW_ARRAY(context, Agreement, rewritten->output_count);
    for (int64_t sample = 0; sample < evaluator->sample_count; sample++) {
        const Tensor *const *wanted = evaluator->run(evaluator->state, reference, sample);
        const Tensor *const *got = evaluator->run(evaluator->state, program, sample);
        for (int i = 0; i < rewritten->output_count; i++) {
            tally_add(&tallies[i], got[i], wanted[i]);
            agreement_add(&agreements[i], got[i], wanted[i]);
        }
        evaluator->progress(evaluator->state, activity, sample + 1, evaluator->sample_count);
    }

    Comparison *comparison = NEW(context, Comparison);
    comparison->sample_count = evaluator->sample_count;
    for (int i = 0; i < rewritten->output_count; i++) {
        OutputError output = {rewritten->outputs[i].name, tally_error(&tallies[i]), tallies[i].largest_difference,
                              tally_cosine(&tallies[i]), (double)agreements[i].agreeing / (double)agreements[i].rows};
        APPEND(context, comparison->outputs, comparison->output_count, output);
        comparison->error = fmax(comparison->error, output.error);
    }
    return comparison;
}

static OperatorError operator_error(const Node *call, const Extremes *range, const Observation *observed) {
    double magnitude = fmax(fabs(range->least), fabs(range->greatest));
    return (OperatorError){.node = call,
                           .least = range->least,
                           .greatest = range->greatest,
                           .headroom = magnitude > 0 ? dtypes[DTYPE_FLOAT16].largest / magnitude : INFINITY,
                           .error = tally_error(&observed->own),
                           .first_overflow = observed->first_overflow,
                           .first_nan = observed->first_nan};
}

int64_t first_faulty_sample(const OperatorError *entry) {
    if (entry->first_overflow == NO_SAMPLE) return entry->first_nan;
    return entry->first_nan != NO_SAMPLE && entry->first_nan < entry->first_overflow ? entry->first_nan
                                                                                     : entry->first_overflow;
}

static const OperatorError *find_first_fault(const Comparison *comparison) {
    const OperatorError *first = NULL;
    for (int i = 0; i < comparison->operator_count; i++) {
        int64_t sample = first_faulty_sample(&comparison->operators[i]);
        if (sample != NO_SAMPLE && (!first || sample < first_faulty_sample(first))) first = &comparison->operators[i];
    }
    return first;
}

bool compare_operators(Context *context, const Evaluator *evaluator, const Graph *source, const Graph *rewritten,
                       Comparison *comparison) {
    const Observation *wide = observe_source(context, evaluator, source);
    const Observation *mixed = wide ? observe_rewritten(context, evaluator, source, rewritten) : NULL;
    if (!mixed) return false;
    const Node **calls = rewritten_calls(context, source, rewritten);
    for (int i = 0; i < source->node_count; i++)
        if (is_observed(source->nodes[i]))
            APPEND(context, comparison->operators, comparison->operator_count,
                   operator_error(calls[i], &wide[i].extremes, &mixed[i]));
    comparison->first_fault = find_first_fault(comparison);
    return true;
}

/* comparison.c - measure a rewritten graph against its source, one sample at a time.
 * Outputs are measured on the graph exactly as it would be shipped; operators on probes, which fuse less. */
#include "amp/comparison.h"

#include <inttypes.h>
#include <math.h>

#include "amp/rewrite.h"

typedef struct {
    Tally tally;
    Agreement agreement;
    Scatter scatter;
} Sums;

/* Returns the sample's squared error over that of the average sample so far. */
static double add_sample(Sums *sums, const Tensor *got, const Tensor *wanted) {
    Tally before = sums->tally;
    tally_add(&sums->tally, got, wanted);
    agreement_add(&sums->agreement, got, wanted);
    double difference = sums->tally.mismatches > before.mismatches
                            ? INFINITY
                            : sums->tally.difference_squares - before.difference_squares;
    scatter_add(&sums->scatter, difference, sums->tally.wanted_squares - before.wanted_squares);
    return sums->scatter.wanted > 0 ? difference * (double)sums->scatter.count / sums->scatter.wanted : difference;
}

static OutputError output_error(const Output *output, const Sums *sums) {
    return (OutputError){output->name,
                         tally_is_all_nan(&sums->tally) ? INFINITY : tally_error(&sums->tally),
                         sums->tally.largest_difference,
                         tally_cosine(&sums->tally),
                         (double)sums->agreement.agreeing / (double)sums->agreement.rows,
                         type_elements(&output->node->type),
                         sums->scatter};
}

Comparison *compare_outputs(Context *context, const Evaluator *evaluator, void *reference, const Graph *rewritten) {
    evaluator->progress(evaluator->state, "outputs", 0, evaluator->sample_count);
    void *program = evaluator->load_shipped(context, evaluator->state, rewritten);
    if (!program) return NULL;
    Comparison *comparison = NEW(context, Comparison);
    comparison->sample_count = evaluator->sample_count;
    Sums *sums = NEW_ARRAY(context, Sums, rewritten->output_count);
    double worst = 0;
    for (int64_t sample = 0; sample < evaluator->sample_count; sample++) {
        const Tensor *const *wanted = evaluator->run(evaluator->state, reference, sample);
        const Tensor *const *got = wanted ? evaluator->run(evaluator->state, program, sample) : NULL;
        if (!got) {
            diagnose_error(context, WHOLE_MODEL, "sample %" PRId64 " has an index that is out of range%s", sample,
                           wanted ? " in 16 bits, though not in float32" : "");
            return NULL;
        }
        for (int i = 0; i < rewritten->output_count; i++) {
            double error = add_sample(&sums[i], got[i], wanted[i]);
            if (error > worst) comparison->worst_sample = sample;
            worst = fmax(worst, error);
        }
        evaluator->progress(evaluator->state, "outputs", sample + 1, evaluator->sample_count);
    }
    for (int i = 0; i < rewritten->output_count; i++) {
        APPEND(context, comparison->outputs, comparison->output_count, output_error(&rewritten->outputs[i], &sums[i]));
        comparison->error = fmax(comparison->error, comparison->outputs[i].error);
    }
    return comparison;
}

double comparison_expected_error(const Comparison *comparison, bool heavy_tailed) {
    double expected = 0;
    for (int i = 0; i < comparison->output_count; i++) {
        const OutputError *output = &comparison->outputs[i];
        expected = fmax(expected, output->error * scatter_margin(&output->scatter, output->elements, heavy_tailed));
    }
    return expected;
}

static OperatorError operator_error(const Node *source, const Node *call, const Extremes *range,
                                    const Observation *observed) {
    double magnitude = extremes_magnitude(range);
    return (OperatorError){.source = source,
                           .node = call,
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
                   operator_error(source->nodes[i], calls[i], &wide[i].extremes, &mixed[i]));
    comparison->first_fault = find_first_fault(comparison);
    return true;
}

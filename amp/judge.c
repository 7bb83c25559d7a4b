/* judge.c - keep the float32 results of some samples, and hold a trial's results against them. */
#include "amp/judge.h"

#include <math.h>
#include <stdio.h>

#include "amp/tally.h"
#include "support/integer.h"
#include "support/text.h"

/* An output varies less than it measures, so its error may be a larger share of that. Made-up samples, in which a
 * model recognizes nothing, make it vary less again: ResNet-50's scores a quarter as much as on photographs. */
enum { VARIATION_ALLOWANCE = 4, MADE_UP_VARIATION_ALLOWANCE = 16 };

/* One output of the trial, over the samples of one kind. */
typedef struct {
    double squares;   /* of the float32 values */
    double variation; /* the same, about their mean */
} Scale;

typedef struct {
    int64_t number;
    int kind;
    const Tensor **wanted; /* for each output of the trial */
    double *squares;       /* likewise, of `wanted` */
    double weight;         /* its squared error in the latest judge_plan */
} Sample;

struct Judge {
    Context *context;
    const Evaluator *evaluator;
    Trial *trial;
    Standard standard;
    int output_count, value_count; /* the model's; and with the hidden scores */
    Sample *samples;
    int sample_count;
    Scale (*scales)[MADE_UP_KINDS];
    int glance_samples, trials;
    double *differences; /* room for each value of each sample */
};

static void keep_sample(Judge *judge, void *program, int64_t number) {
    Context *context = judge->context;
    const Tensor *const *values = judge->evaluator->run(judge->evaluator->state, program, number);
    if (!values) return;
    Sample sample = {number, judge->evaluator->made_up ? made_up_kind(number) : 0,
                     NEW_ARRAY(context, const Tensor *, judge->value_count),
                     NEW_ARRAY(context, double, judge->value_count)};
    for (int i = 0; i < judge->value_count; i++) {
        const Type *type = &values[i]->type;
        void *copy = arena_allocate(context, (size_t)type_bytes(type), 1);
        tensor_copy(values[i], type->dtype, copy);
        sample.wanted[i] = tensor_wrap(context, *type, copy);
        Tally tally = {0};
        tally_add(&tally, values[i], values[i]);
        sample.squares[i] = tally.wanted_squares;
    }
    APPEND(context, judge->samples, judge->sample_count, sample);
}

static Scale find_scale(Context *context, const Judge *judge, int value, int kind) {
    const Tensor **tensors = NULL;
    int count = 0;
    Scale scale = {0};
    for (const Sample *sample = judge->samples; sample != judge->samples + judge->sample_count; sample++) {
        if (sample->kind != kind) continue;
        APPEND(context, tensors, count, sample->wanted[value]);
        scale.squares += sample->squares[value];
    }
    scale.variation = variation_of(tensors, count);
    return scale;
}

Judge *judge_create(Context *context, const Evaluator *evaluator, Trial *trial, int output_count,
                    const Standard *standard, const Effort *effort) {
    Judge *judge = NEW(context, Judge);
    *judge = (Judge){context, evaluator, trial, *standard, output_count, trial_graph(trial)->output_count};
    void *program = trial_adjust(trial, NULL);
    for (int i = 0; i < effort->sample_count; i++) {
        keep_sample(judge, program, effort->samples[i]);
        evaluator->progress(evaluator->state, "float32", i + 1, effort->sample_count);
    }
    judge->scales = arena_allocate(context, (size_t)judge->value_count, sizeof *judge->scales);
    for (int value = 0; value < judge->value_count; value++)
        for (int kind = 0; kind < MADE_UP_KINDS; kind++)
            judge->scales[value][kind] = find_scale(context, judge, value, kind);
    judge->differences = NEW_ARRAY(context, double, (int64_t)judge->sample_count * judge->value_count);
    judge->glance_samples = (int)minimum(effort->glance_samples, judge->sample_count);
    return judge;
}

int judge_telling_samples(const Judge *judge) {
    int count = 0;
    for (int i = 0; i < judge->sample_count; i++) {
        bool tells = false;
        for (int value = 0; value < judge->value_count; value++) tells |= judge->samples[i].squares[value] > 0;
        count += tells;
    }
    return count;
}

/* Most often the first sample settles it. */
const char *judge_find_nan_output(const Judge *judge) {
    const Evaluator *evaluator = judge->evaluator;
    void *program = trial_adjust(judge->trial, NULL);
    Tally *tallies = NEW_ARRAY(judge->context, Tally, judge->output_count);
    int found = -1;
    for (int64_t number = 0; number < evaluator->sample_count; number++) {
        const Tensor *const *values = evaluator->run(evaluator->state, program, number);
        if (!values) continue;
        found = -1;
        for (int i = judge->output_count - 1; i >= 0; i--) {
            tally_add(&tallies[i], values[i], values[i]);
            if (tally_is_all_nan(&tallies[i])) found = i;
        }
        if (found < 0) break;
    }
    return found < 0 ? NULL : output_name(judge->context, trial_graph(judge->trial), found);
}

/* Fills the sample's row of `differences` with squared errors, infinite where only one side is finite. */
static const double *run_sample(Judge *judge, void *program, int place) {
    const Sample *sample = &judge->samples[place];
    double *row = judge->differences + (int64_t)place * judge->value_count;
    bool is_exact = !trial_rounds_anything(judge->trial);
    const Tensor *const *got =
        is_exact ? sample->wanted : judge->evaluator->run(judge->evaluator->state, program, sample->number);
    for (int value = 0; value < judge->value_count; value++) {
        Tally tally = {.mismatches = !got};
        if (got && !is_exact) tally_add(&tally, got[value], sample->wanted[value]);
        row[value] = tally.mismatches ? INFINITY : tally.difference_squares;
    }
    return row;
}

/* The largest sums of squared errors that the two measures allow. */
static double allowed_by_size(const Judge *judge, int value, int kind) {
    double error = value < judge->output_count ? judge->standard.max_error : judge->standard.strict_error;
    double squares = judge->scales[value][kind].squares;
    return error * error * (squares > 0 ? squares : 1);
}

/* A kind of made-up sample that is fainter than the first, which has the likeliest scale, is not held against its own
 * slight variation. */
static double variation_at(const Judge *judge, int value, int kind) {
    return fmax(judge->scales[value][kind].variation, judge->scales[value][0].variation);
}

static double allowed_by_variation(const Judge *judge, int value, int kind) {
    int allowance = judge->evaluator->made_up ? MADE_UP_VARIATION_ALLOWANCE : VARIATION_ALLOWANCE;
    double error = allowance * judge->standard.strict_error, variation = variation_at(judge, value, kind);
    return error > 0 && variation > 0 ? error * error * variation : INFINITY;
}

static double weigh(const Judge *judge, const double *row, int kind) {
    double weight = 0;
    for (int value = 0; value < judge->value_count; value++)
        weight += row[value] / fmin(allowed_by_size(judge, value, kind), allowed_by_variation(judge, value, kind));
    return weight;
}

static const char *describe_measure(const Judge *judge, int value, bool by_variation, double error) {
    Context *context = judge->context;
    const Output *output = &trial_graph(judge->trial)->outputs[value];
    const char *subject = value >= judge->output_count
                              ? arena_format(context, "the scores at %s", printable(context, output->node->origin.id))
                          : output->name ? arena_format(context, "output '%s'", printable(context, output->name))
                                         : arena_format(context, "output %d", value);
    return arena_format(context, "the error of %s is %.3g of its %s", subject, error,
                        by_variation ? "variation" : "size");
}

static void judge_value(const Judge *judge, int value, int kind, Verdict *verdict) {
    Scatter scatter = {0};
    for (int i = 0; i < judge->sample_count; i++)
        if (judge->samples[i].kind == kind)
            scatter_add(&scatter, judge->differences[(int64_t)i * judge->value_count + value],
                        judge->samples[i].squares[value]);
    if (scatter.differences == 0) return;
    bool is_output = value < judge->output_count;
    if (is_output) verdict->error = fmax(verdict->error, scatter_error(&scatter));

    int64_t elements = type_elements(&judge->samples[0].wanted[value]->type);
    double margin =
        is_output && judge->standard.has_margin ? scatter_margin(&scatter, elements, judge->standard.heavy_tailed) : 1;
    double by_size = margin * sqrt(scatter.differences / allowed_by_size(judge, value, kind));
    double by_variation = sqrt(scatter.differences / allowed_by_variation(judge, value, kind));
    if (!(fmax(by_size, by_variation) > verdict->excess)) return;
    verdict->excess = fmax(by_size, by_variation);
    double error =
        by_variation > by_size ? sqrt(scatter.differences / variation_at(judge, value, kind)) : scatter_error(&scatter);
    verdict->worst_measure = describe_measure(judge, value, by_variation > by_size, error);
}

static Glance choose_glance(const Judge *judge) {
    bool *is_chosen = NEW_ARRAY(judge->context, bool, judge->sample_count);
    for (int turn = 0; turn < judge->glance_samples; turn++) {
        int worst = -1;
        for (int i = 0; i < judge->sample_count; i++)
            if (!is_chosen[i] && (worst < 0 || judge->samples[i].weight > judge->samples[worst].weight)) worst = i;
        is_chosen[worst] = true;
    }
    int *places = NEW_ARRAY(judge->context, int, judge->glance_samples);
    Glance glance = {places};
    for (int i = 0; i < judge->sample_count; i++) {
        if (!is_chosen[i]) continue;
        places[glance.count++] = i;
        glance.error += judge->samples[i].weight;
    }
    return glance;
}

static void show_progress(Judge *judge, int done, int total) {
    judge->trials += done == 1;
    char activity[32];
    (void)snprintf(activity, sizeof activity, "trial %d", judge->trials);
    judge->evaluator->progress(judge->evaluator->state, activity, done, total);
}

Verdict judge_plan(Judge *judge, const PrecisionPlan *plan) {
    void *program = trial_adjust(judge->trial, plan);
    for (int i = 0; i < judge->sample_count; i++) {
        judge->samples[i].weight = weigh(judge, run_sample(judge, program, i), judge->samples[i].kind);
        show_progress(judge, i + 1, judge->sample_count);
    }
    Verdict verdict = {.glance = choose_glance(judge)};
    for (int value = 0; value < judge->value_count; value++)
        for (int kind = 0; kind < MADE_UP_KINDS; kind++) judge_value(judge, value, kind, &verdict);
    return verdict;
}

double judge_glance(Judge *judge, const PrecisionPlan *plan, const Glance *glance) {
    void *program = trial_adjust(judge->trial, plan);
    double error = 0;
    for (int i = 0; i < glance->count; i++) {
        int place = glance->places[i];
        error += weigh(judge, run_sample(judge, program, place), judge->samples[place].kind);
        show_progress(judge, i + 1, glance->count);
    }
    return error;
}

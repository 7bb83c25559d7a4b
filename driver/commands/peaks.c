/* peaks.c - time the loops of generate_peak_loop. Only the peaks that some step needs are measured.
 * The speed of reading depends on which cache holds the data, so it is measured for each power of two of bytes. */
#include "driver/commands/peaks.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "codegen/emit/jit.h"
#include "codegen/targets/multiply_add.h"

enum {
    TRIALS = 8,
    PASSES = 20000,       /* long enough for a vector unit to wake */
    SMALLEST_POWER = 14,  /* of two; every first-level cache holds so many bytes */
    LARGEST_POWER = 27,   /* and hardly any last one */
    LEAST_READ = 1 << 22, /* bytes in one trial */
};

typedef void (*PeakLoop)(void *memory, intptr_t count);

typedef struct {
    Context *context;
    const Target *target;
    void *memory;
    PeakLoop read;
    double *products_per_ms; /* by instruction; 0 until it is measured, as is the next */
    double bytes_per_ms[LARGEST_POWER + 1];
} Peaks;

double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static double least_ms(PeakLoop loop, void *memory, intptr_t count, int64_t repeats) {
    double least = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = now_ms();
        for (int64_t i = 0; i < repeats; i++) loop(memory, count);
        least = fmin(least, (now_ms() - start) / (double)repeats);
    }
    return least;
}

static PeakLoop load_loop(Context *context, const Compiled *compiled) {
    return compiled ? (PeakLoop)jit_load(context, compiled->code, "peak_loop") : NULL;
}

static bool measure_products(Peaks *peaks, int instruction) {
    if (peaks->products_per_ms[instruction] > 0) return true;
    const Compiled *compiled = generate_peak_loop(peaks->context, peaks->target, instruction);
    PeakLoop loop = load_loop(peaks->context, compiled);
    if (!loop) return false;
    memset(peaks->memory, 0, 1 << SMALLEST_POWER);
    peaks->products_per_ms[instruction] = (double)compiled->macs * PASSES / least_ms(loop, peaks->memory, PASSES, 1);
    return true;
}

/* The size is rounded down, so that the speed errs on the high side. */
static int power_within(int64_t bytes) {
    int power = SMALLEST_POWER;
    while (power < LARGEST_POWER && INT64_C(2) << power <= bytes) power++;
    return power;
}

/* The time to read so many bytes of data that is `footprint` bytes in all. */
static double reading_ms(Peaks *peaks, int64_t bytes, int64_t footprint) {
    int power = power_within(footprint);
    intptr_t size = (intptr_t)1 << power;
    if (peaks->bytes_per_ms[power] == 0)
        peaks->bytes_per_ms[power] = (double)size / least_ms(peaks->read, peaks->memory, size, 1 + LEAST_READ / size);
    return (double)bytes / peaks->bytes_per_ms[power];
}

/* Between two calls' uses of a weight comes all the rest of the model, but an activation has just been written. */
const Limits *measure_limits(Context *context, const Target *target, const Compiled *variant) {
    Peaks peaks = {context, target, .products_per_ms = NEW_ARRAY(context, double, multiply_add_count)};
    peaks.read = load_loop(context, generate_peak_loop(context, target, PEAK_OF_READING));
    if (!peaks.read) return NULL;
    int64_t model = variant->weight_bytes + variant->workspace_bytes, largest = model;
    for (int i = 0; i < variant->step_count; i++)
        if (variant->steps[i].activation_bytes > largest) largest = variant->steps[i].activation_bytes;
    size_t size = (size_t)1 << power_within(largest);
    peaks.memory = arena_allocate_aligned(context, size, (size_t)target->alignment);
    memset(peaks.memory, 1, size); /* or all its pages would be the same page of zeros */

    Limits *limits = NEW_ARRAY(context, Limits, variant->step_count);
    for (int i = 0; i < variant->step_count; i++) {
        const StepFacts *step = &variant->steps[i];
        if (step->products && !measure_products(&peaks, step->instruction)) return NULL;
        if (step->products)
            limits[i].arithmetic_ms = (double)step->products / peaks.products_per_ms[step->instruction] / step->workers;
        limits[i].memory_ms = reading_ms(&peaks, step->activation_bytes, step->activation_bytes / step->workers);
        limits[i].memory_ms += reading_ms(&peaks, step->weight_bytes, model);
        limits[i].memory_ms /= step->workers;
    }
    return limits;
}

/* variants.c - resolve each CPU of a list, and put them in the order in which the object tries them. */
#include "codegen/targets/variants.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "codegen/targets/extensions.h"
#include "support/diagnostic.h"
#include "support/text.h"

enum { MOST_VARIANTS = 16 };

/* Wider vectors are better, and then more extensions. So a target comes before any that needs only some of its
 * extensions, behind which it would never run. Among those that need the same, smaller caches suit more machines. */
static int better_first(const void *a, const void *b) {
    const Target *first = a, *second = b;
    int64_t margins[] = {
        second->lanes - first->lanes,
        __builtin_popcountll(second->extensions) - __builtin_popcountll(first->extensions),
        (second->extensions > first->extensions) - (second->extensions < first->extensions),
        first->level2_bytes - second->level2_bytes,
    };
    for (int i = 0; i < COUNT(margins); i++)
        if (margins[i]) return margins[i] < 0 ? -1 : 1;
    return strcmp(first->variant_name, second->variant_name);
}

/* The triples may still differ in a vendor's name, which that of `native` has. */
static bool share_a_platform(const Target *a, const Target *b) {
    return a->system == b->system && strncmp(a->triple, b->triple, strcspn(a->triple, "-") + 1) == 0;
}

static bool may_join(Context *context, const Target *target, const Target *first) {
    if (target->bare_metal)
        return diagnose_error(context, NOWHERE, "a list of CPUs needs an operating system, and %s has none",
                              target->description);
    if (!share_a_platform(target, first))
        return diagnose_error(context, NOWHERE, "one object cannot hold code for both %s and %s", first->description,
                              target->description);
    if (strcmp(target->baseline.features, first->baseline.features) == 0) return true;
    diagnose_error(context, NOWHERE, "%s and %s differ in a feature that a CPU cannot be asked for",
                   first->variant_name, target->variant_name);
    return diagnose_note(context, NOWHERE, "give it with --features, which applies to the whole list");
}

/* Links the sorted targets, without those that the object could not tell from the one before. */
static const Target *link_variants(Context *context, Target *targets, int count) {
    Target *last = targets;
    for (Target *next = targets + 1; next < targets + count; next++) {
        if (next->extensions == last->extensions) {
            if (strcmp(next->variant_name, last->variant_name) != 0)
                diagnose_warning(context, NOWHERE, "%s gets the code for %s, which needs the same instructions",
                                 next->variant_name, last->variant_name);
            continue;
        }
        if (extensions_unasked(last) & ~next->extensions) {
            diagnose_error(context, NOWHERE, "an object for %s cannot ask whether it runs on %s or on %s", last->triple,
                           last->variant_name, next->variant_name);
            return NULL;
        }
        last->fallback = next;
        last = next;
    }
    return targets;
}

const Target *variants_resolve(Context *context, const TargetRequest *request) {
    if (!request->cpu || !strchr(request->cpu, ',')) return target_resolve(context, request);
    Target *targets = NULL;
    int count = 0;
    char *rest = NULL;
    TargetRequest one = *request;
    for (char *names = arena_format(context, "%s", request->cpu); (one.cpu = strtok_r(names, ", \t", &rest));
         names = NULL) {
        if (count == MOST_VARIANTS) {
            diagnose_error(context, NOWHERE, "--cpu takes at most %d names", MOST_VARIANTS);
            return NULL;
        }
        const Target *target = target_resolve(context, &one);
        if (!target) return NULL;
        APPEND(context, targets, count, *target);
        targets[count - 1].variant_name = strcasecmp(one.cpu, target->cpu) == 0 ? target->cpu : one.cpu;
        if (!may_join(context, &targets[count - 1], targets)) return NULL;
    }
    if (!count || request->imitate) {
        diagnose_error(context, NOWHERE, count ? "--imitate cannot go with a list of CPUs" : "--cpu names no CPU");
        return NULL;
    }
    qsort(targets, (size_t)count, sizeof *targets, better_first);
    return link_variants(context, targets, count);
}

const Target *variant_that_runs_here(Context *context, const Target *best) {
    while (best && !target_runs_here(context, best)) best = best->fallback;
    return best;
}

const char *variants_description(Context *context, const Target *best) {
    if (!best->fallback) return best->description;
    Text text = {.context = context};
    for (const Target *target = best; target; target = target->fallback)
        text_format(&text, "%s%s", target->variant_name, target->fallback ? ", " : " ");
    text_format(&text, "(%s)", best->triple);
    return text.data;
}

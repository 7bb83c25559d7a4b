/* pool_stress.c - work the thread pool from two callers at once; pool_test.py builds this with ThreadSanitizer.
 * The counters are plain, so that any missing order between a task and its caller is a race. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "runtime_stub/ampc_pool.h"

enum { MOST_TASKS = 9, ROUNDS = 2000, ROUNDS_BETWEEN_NAPS = 400 };

static void count_task(void *counters, int index) {
    ((int *)counters)[index]++;
}

static void *call_repeatedly(void *pool) {
    for (int round = 0; round < ROUNDS; round++) {
        int counters[MOST_TASKS] = {0}, count = round % (MOST_TASKS + 1);
        ampc_pool_for(pool, count_task, counters, count);
        for (int i = 0; i < MOST_TASKS; i++)
            if (counters[i] != (i < count)) abort();
        if (round % ROUNDS_BETWEEN_NAPS == 0) nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    }
    return NULL;
}

/* Returns only if every task has a thread of its own, so the workers must have woken. */
static void meet_task(void *barrier, int index) {
    (void)index;
    pthread_barrier_wait(barrier);
}

int main(void) {
    call_repeatedly(NULL);
    for (int threads = 1; threads <= 4; threads++) {
        AmpcPool *pool = ampc_pool_create(threads);
        pthread_t other;
        if (!pool || pthread_create(&other, NULL, call_repeatedly, pool) != 0) return EXIT_FAILURE;
        call_repeatedly(pool);
        pthread_join(other, NULL);

        pthread_barrier_t barrier;
        pthread_barrier_init(&barrier, NULL, (unsigned)threads);
        ampc_pool_for(pool, meet_task, &barrier, threads);
        pthread_barrier_destroy(&barrier);
        ampc_pool_destroy(pool);
    }
    return EXIT_SUCCESS;
}

/* ampc_pool.c - a thread pool for steps that last microseconds.
 * Thread k is offered the indices k, k + threads... of every step, so that its rows stay in its core's cache. The
 * caller is thread 0. When it is done it takes back each offer that is still open, so a worker that the system has
 * not scheduled delays nobody. Whoever waits spins briefly, since the next step is usually near, and then sleeps. */
#include "ampc_pool.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

enum { SPINS = 1 << 14, CACHE_LINE = 128 };

/* Bits, so that a thread can wait for either of two. */
typedef enum { IDLE = 1, OFFERED = 2, WORKING = 4, STOPPED = 8 } State;

typedef struct {
    alignas(CACHE_LINE) atomic_int state;
    atomic_int sleepers;
    int number;
    const AmpcPool *pool;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
} Worker;

struct AmpcPool {
    void (*task)(void *argument, int index);
    void *argument;
    int count, worker_count;
    atomic_bool busy;
    Worker workers[];
};

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static State await_state(Worker *worker, int wanted) {
    int state;
    for (int spin = 0; spin < SPINS; spin++, relax())
        if ((state = worker->state) & wanted) return (State)state;
    pthread_mutex_lock(&worker->mutex);
    worker->sleepers++;
    while (!((state = worker->state) & wanted)) pthread_cond_wait(&worker->changed, &worker->mutex);
    worker->sleepers--;
    pthread_mutex_unlock(&worker->mutex);
    return (State)state;
}

/* These atomics are sequentially consistent: either this sees the sleeper, or the sleeper sees the new state. */
static void announce_state(Worker *worker, State state) {
    worker->state = state;
    if (!worker->sleepers) return;
    pthread_mutex_lock(&worker->mutex);
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->mutex);
}

static void run_share(const AmpcPool *pool, int number) {
    for (int index = number; index < pool->count; index += pool->worker_count + 1) pool->task(pool->argument, index);
}

/* Runs the worker's share on this thread, unless another took it first. */
static void take_offer(Worker *worker) {
    int offered = OFFERED;
    if (!atomic_compare_exchange_strong(&worker->state, &offered, WORKING)) return;
    run_share(worker->pool, worker->number);
    announce_state(worker, IDLE);
}

static void *work(void *worker) {
    while (await_state(worker, OFFERED | STOPPED) == OFFERED) take_offer(worker);
    return NULL;
}

void ampc_pool_for(void *opaque_pool, void (*task)(void *argument, int index), void *argument, int count) {
    AmpcPool *pool = opaque_pool;
    if (count <= 1 || !pool || atomic_exchange(&pool->busy, true)) {
        for (int index = 0; index < count; index++) task(argument, index);
        return;
    }
    pool->task = task;
    pool->argument = argument;
    pool->count = count;
    int helpers = count - 1 < pool->worker_count ? count - 1 : pool->worker_count;
    for (int i = 0; i < helpers; i++) announce_state(&pool->workers[i], OFFERED);
    run_share(pool, 0);
    for (int i = 0; i < helpers; i++) take_offer(&pool->workers[i]);
    for (int i = 0; i < helpers; i++) await_state(&pool->workers[i], IDLE);
    pool->busy = false;
}

AmpcPool *ampc_pool_create(int threads) {
    int worker_count = threads > 1 ? threads - 1 : 0;
    AmpcPool *pool = aligned_alloc(CACHE_LINE, sizeof *pool + (size_t)worker_count * sizeof(Worker));
    if (!pool) return NULL;
    *pool = (AmpcPool){.worker_count = 0};
    for (; pool->worker_count < worker_count; pool->worker_count++) {
        Worker *worker = &pool->workers[pool->worker_count];
        *worker = (Worker){.state = IDLE,
                           .number = pool->worker_count + 1,
                           .pool = pool,
                           .mutex = PTHREAD_MUTEX_INITIALIZER,
                           .changed = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&worker->thread, NULL, work, worker) != 0) {
            ampc_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void ampc_pool_destroy(AmpcPool *pool) {
    for (int i = 0; pool && i < pool->worker_count; i++) {
        Worker *worker = &pool->workers[i];
        announce_state(worker, STOPPED);
        pthread_join(worker->thread, NULL);
        pthread_cond_destroy(&worker->changed);
        pthread_mutex_destroy(&worker->mutex);
    }
    free(pool);
}

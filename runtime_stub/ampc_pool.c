/* ampc_pool.c - a thread pool for steps that last microseconds.
 * Thread k is offered the indices k, k + threads... of every step, so that its rows stay in its core's cache. The
 * caller is thread 0. When it is done it takes back each offer that is still open, so a worker that the system has
 * not scheduled delays nobody. Whoever waits spins briefly, since the next step is usually near, and then sleeps. */
#include "ampc_pool.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* What the pool needs of its system. Windows has no POSIX threads, and Microsoft's compiler has no C11 atomics unless
 * it is asked. Each operation on an Atomic is sequentially consistent. */
#ifdef _WIN32
#include <windows.h>

typedef volatile LONG Atomic;
typedef struct {
    SRWLOCK mutex;
    CONDITION_VARIABLE changed;
    HANDLE handle;
} Thread;

#define THREAD_RESULT DWORD WINAPI
#define LOAD(word) InterlockedCompareExchange(word, 0, 0)
#define GLANCE(word) (*(word)) /* in no particular order, but without taking the line from another core's cache */
#define EXCHANGE(word, value) InterlockedExchange(word, value)
#define ADD(word, value) InterlockedExchangeAdd(word, value)
#define REPLACE(word, old, value) (InterlockedCompareExchange(word, value, old) == (old))
#define RELAX() YieldProcessor()
#define LOCK(thread) AcquireSRWLockExclusive(&(thread)->mutex)
#define UNLOCK(thread) ReleaseSRWLockExclusive(&(thread)->mutex)
#define WAIT(thread) SleepConditionVariableSRW(&(thread)->changed, &(thread)->mutex, INFINITE, 0)
#define WAKE(thread) WakeAllConditionVariable(&(thread)->changed)

static bool thread_start(Thread *thread, LPTHREAD_START_ROUTINE function, void *argument) {
    InitializeSRWLock(&thread->mutex);
    InitializeConditionVariable(&thread->changed);
    thread->handle = CreateThread(NULL, 0, function, argument, 0, NULL);
    return thread->handle != NULL;
}

static void thread_join(Thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}
#else
#include <pthread.h>
#include <stdatomic.h>

typedef atomic_int Atomic;
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t handle;
} Thread;

#define THREAD_RESULT void *
#define LOAD(word) atomic_load(word)
#define GLANCE(word) atomic_load_explicit(word, memory_order_relaxed)
#define EXCHANGE(word, value) atomic_exchange(word, value)
#define ADD(word, value) atomic_fetch_add(word, value)
#define REPLACE(word, old, value) atomic_compare_exchange_strong(word, &(int){old}, value)
#if defined(__x86_64__) || defined(__i386__)
#define RELAX() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define RELAX() __asm__ volatile("isb")
#else
#define RELAX() (void)0
#endif
#define LOCK(thread) pthread_mutex_lock(&(thread)->mutex)
#define UNLOCK(thread) pthread_mutex_unlock(&(thread)->mutex)
#define WAIT(thread) pthread_cond_wait(&(thread)->changed, &(thread)->mutex)
#define WAKE(thread) pthread_cond_broadcast(&(thread)->changed)

static bool thread_start(Thread *thread, void *(*function)(void *), void *argument) {
    *thread = (Thread){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return pthread_create(&thread->handle, NULL, function, argument) == 0;
}

static void thread_join(Thread *thread) {
    pthread_join(thread->handle, NULL);
    pthread_cond_destroy(&thread->changed);
    pthread_mutex_destroy(&thread->mutex);
}
#endif

enum { SPINS = 1 << 14, CACHE_LINE = 128 };

/* Bits, so that a thread can wait for either of two. */
typedef enum { IDLE = 1, OFFERED = 2, WORKING = 4, STOPPED = 8 } State;

typedef struct {
    _Alignas(CACHE_LINE) Atomic state;
    Atomic sleepers;
    int number;
    const AmpcPool *pool;
    Thread thread;
} Worker;

struct AmpcPool {
    void (*task)(void *argument, int index);
    void *argument;
    int count, worker_count;
    Atomic busy;
    void *allocation; /* which holds this, aligned */
    Worker workers[];
};

static State await_state(Worker *worker, int wanted) {
    int state;
    for (int spin = 0; spin < SPINS; spin++) {
        if (GLANCE(&worker->state) & wanted && (state = LOAD(&worker->state)) & wanted) return (State)state;
        RELAX();
    }
    LOCK(&worker->thread);
    ADD(&worker->sleepers, 1);
    while (!((state = LOAD(&worker->state)) & wanted)) WAIT(&worker->thread);
    ADD(&worker->sleepers, -1);
    UNLOCK(&worker->thread);
    return (State)state;
}

/* Either this sees the sleeper, or the sleeper sees the new state. */
static void announce_state(Worker *worker, State state) {
    EXCHANGE(&worker->state, state);
    if (!LOAD(&worker->sleepers)) return;
    LOCK(&worker->thread);
    WAKE(&worker->thread);
    UNLOCK(&worker->thread);
}

static void run_share(const AmpcPool *pool, int number) {
    for (int index = number; index < pool->count; index += pool->worker_count + 1) pool->task(pool->argument, index);
}

/* Runs the worker's share on this thread, unless another took it first. */
static void take_offer(Worker *worker) {
    if (!REPLACE(&worker->state, OFFERED, WORKING)) return;
    run_share(worker->pool, worker->number);
    announce_state(worker, IDLE);
}

static THREAD_RESULT work(void *worker) {
    while (await_state(worker, OFFERED | STOPPED) == OFFERED) take_offer(worker);
    return 0;
}

void ampc_pool_for(void *opaque_pool, void (*task)(void *argument, int index), void *argument, int count) {
    AmpcPool *pool = opaque_pool;
    if (count <= 1 || !pool || EXCHANGE(&pool->busy, true)) {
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
    EXCHANGE(&pool->busy, false);
}

AmpcPool *ampc_pool_create(int threads) {
    int worker_count = threads > 1 ? threads - 1 : 0;
    /* Windows has no aligned_alloc, and neither have the older releases of Android and macOS. */
    char *allocation = calloc(1, CACHE_LINE + sizeof(AmpcPool) + (size_t)worker_count * sizeof(Worker));
    if (!allocation) return NULL;
    AmpcPool *pool = (void *)(allocation + CACHE_LINE - (uintptr_t)allocation % CACHE_LINE);
    pool->allocation = allocation;
    for (; pool->worker_count < worker_count; pool->worker_count++) {
        Worker *worker = &pool->workers[pool->worker_count];
        *worker = (Worker){.state = IDLE, .number = pool->worker_count + 1, .pool = pool};
        if (!thread_start(&worker->thread, work, worker)) {
            ampc_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void ampc_pool_destroy(AmpcPool *pool) {
    if (!pool) return;
    for (int i = 0; i < pool->worker_count; i++) {
        Worker *worker = &pool->workers[i];
        announce_state(worker, STOPPED);
        thread_join(&worker->thread);
    }
    free(pool->allocation);
}

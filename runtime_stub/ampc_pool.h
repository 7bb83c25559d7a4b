/* ampc_pool.h - an optional pool of threads for a model compiled with --threads:
 *     AmpcPool *pool = ampc_pool_create(NET_THREADS);
 *     net_run_parallel(x, y, workspace, ampc_pool_for, pool);
 *     ampc_pool_destroy(pool);
 * Compile ampc_pool.c as C11 with the application, and link with -pthread except on Windows. */
#ifndef AMPC_POOL_H
#define AMPC_POOL_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AmpcPool AmpcPool;

/* `threads` counts the caller, which works too. NULL if memory or threads are short. */
AmpcPool *ampc_pool_create(int threads);
void ampc_pool_destroy(AmpcPool *pool);

/* Calls task(argument, index) for each index below count, and returns when all have. If the pool is NULL, or is
 * serving another call, the caller runs them all. */
void ampc_pool_for(void *pool, void (*task)(void *argument, int index), void *argument, int count);

#ifdef __cplusplus
}
#endif

#endif

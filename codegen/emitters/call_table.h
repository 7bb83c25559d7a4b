/* call_table.h - the plan's calls as a table of words in the object.
 * A table keeps the code small and the compile time linear when calls run to thousands, and it needs no relocations.
 *
 * A kernel is handed pointers, each of which is a base plus an offset. The bases are an array that the entry point
 * fills. A call's row has a range of units and the offsets, and leads to a kernel's row, which has the function and
 * the number of each base. */
#ifndef AMPC_CODEGEN_EMITTERS_CALL_TABLE_H
#define AMPC_CODEGEN_EMITTERS_CALL_TABLE_H

#include "codegen/emitters/functions.h"
#include "support/name_table.h"

/* A call's row goes on with the number of a limit, in a program that has lengths, and then with the offsets. */
enum { CALL_KERNEL /* words back to its row */, CALL_BEGIN, CALL_END, CALL_LIMIT };

/* A kernel's row goes on with what the hooks and PREFIX_step need, if there are such, and then with the bases. */
enum { KERNEL_FUNCTION, KERNEL_WORKERS, KERNEL_POINTER_COUNT, KERNEL_FIXED_WORDS };

/* A base that a repeat moves: in each turn it is another base plus so many bytes for each turn before. */
typedef struct MovingBase {
    int number, from;
    int64_t bytes;
    const struct MovingBase *next; /* of the same repeat */
} MovingBase;

/* Where a run-time length cuts a kernel short. The entry point works out that number of units once, and keeps it in the
 * array of bases. */
typedef struct {
    int number;
    UnitLimit limit;
} LimitBase;

/* A base that is another plus so many bytes for each unit of a run-time extent. The entry point works it out. */
typedef struct {
    int number, from;
    const Extent *extent;
    int64_t bytes;
} AppendingBase;

typedef struct {
    Emitter *emitter;
    const Plan *plan;
    Functions functions;

    /* The inputs and the outputs are the first bases. Those that the program does without are -1. `workspace` is
     * the first of one for each bank. */
    int workspace, bank_count, state, weights, status, lengths, base_count;
    NameTable moving_bases; /* the list of each repeat, by the address of its region */
    LimitBase *limits;
    int limit_count;
    AppendingBase *appending_bases;
    int appending_count;

    Value words;
    Dtype word;
    int first_offset;                                           /* the place of the offsets in a call's row */
    int *row_starts;                                            /* by call */
    int number_word, work_word, changes_state_word, first_base; /* places in a kernel's row; 0 if it lacks one */
    int first_kernel; /* the number that the hooks know the program's first kernel by */
} CallTable;

CallTable emit_call_table(Emitter *emitter, const Compiled *variant);

const MovingBase *moving_bases_of(const CallTable *table, const Region *repeat);

/* These emit code. */
Value table_row(const CallTable *table, int call);
Value table_read(const CallTable *table, Value row, int field);
Value table_kernel_row(const CallTable *table, Value call_row);
Value table_next_row(const CallTable *table, Value call_row, Value pointer_count);
Value table_address(const CallTable *table, Value bases, const BufferUse *use); /* of a buffer that does not drift */

#endif

/* tiles.c - AMX's instructions, with every check for which Intel's manual has the hardware fault. Loads and stores
 * touch exactly the bytes that the hardware would, so a page that is not mapped catches one that strays. */
#include <stdatomic.h>
#include <string.h>

#include "emulator.h"

enum { TILES = 8, MOST_ROWS = 16, ROW_BYTES = 64, WORD = 4 };
enum { CONFIGURE = 0x49, MOVE = 0x4b, MULTIPLY_BFLOAT16 = 0x5c, MULTIPLY_BYTES = 0x5e };

typedef struct {
    uint8_t palette, first_row, reserved[14];
    uint16_t row_bytes[2 * TILES];
    uint8_t rows[2 * TILES];
} Configuration;

typedef union {
    __m512i vector;
    int32_t words[ROW_BYTES / WORD];
} Row;

static _Thread_local struct {
    Configuration shapes; /* all zeros until it is loaded */
    Row tiles[TILES][MOST_ROWS];
} unit __attribute__((tls_model("initial-exec")));

static atomic_int holders; /* threads that have configured the unit and not released it */

static void release(void) {
    holders -= unit.shapes.palette;
    memset(&unit, 0, sizeof unit);
}

__attribute__((destructor)) static void check_release(void) {
    if (holders) fault("a thread never released the tiles");
}

static void configure(const Configuration *shapes) {
    release();
    if (!shapes->palette) return;
    if (shapes->palette != 1 || shapes->first_row) fault("a configuration has another palette, or a first row");
    for (int i = 0; i < (int)sizeof shapes->reserved; i++)
        if (shapes->reserved[i]) fault("a configuration uses a reserved byte");
    for (int i = 0; i < 2 * TILES; i++) {
        bool fits = shapes->rows[i] <= (i < TILES ? MOST_ROWS : 0) && shapes->row_bytes[i] <= ROW_BYTES;
        if (!fits || !shapes->rows[i] != !shapes->row_bytes[i]) fault("a configuration has an impossible shape");
    }
    unit.shapes = *shapes;
    holders++;
}

static Row *use(int tile) {
    if (!has_permission()) fault("a tile is used without permission");
    if (tile < 0 || tile >= TILES || !unit.shapes.rows[tile])
        fault("a tile is used that this thread has not configured");
    if (unit.shapes.row_bytes[tile] % WORD) fault("a tile's rows are not whole words");
    return unit.tiles[tile];
}

static __mmask16 used_words(int tile) {
    return (__mmask16)((1 << unit.shapes.row_bytes[tile] / WORD) - 1);
}

static void move(const Instruction *instruction) {
    Row *rows = use(instruction->reg);
    if (!instruction->has_sib) fault("a tile is moved without a stride");
    for (int row = 0; row < unit.shapes.rows[instruction->reg]; row++) {
        uint8_t *place = instruction->base + row * instruction->index;
        if (instruction->prefix == PREFIX_F3)
            _mm512_mask_storeu_epi32(place, used_words(instruction->reg), rows[row].vector);
        else
            rows[row].vector = _mm512_maskz_loadu_epi32(used_words(instruction->reg), place);
    }
}

static __m512i add_bfloat16_row(__m512i sums, const Row *inputs, const Row *weights, int words) {
    __m512 halves[2] = {_mm512_setzero_ps(), _mm512_setzero_ps()};
    for (int word = 0; word < words; word++)
        for (int half = 0; half < 2; half++)
            halves[half] = _mm512_fmadd_ps(widen_half(_mm512_set1_epi32(inputs->words[word]), half),
                                           widen_half(weights[word].vector, half), halves[half]);
    return _mm512_castps_si512(_mm512_add_ps(_mm512_castsi512_ps(sums), _mm512_add_ps(halves[0], halves[1])));
}

/* The even or the odd bytes, as 16-bit integers. */
static __m512i widen_bytes(__m512i bytes, int odd, bool is_signed) {
    __m512i high = odd ? bytes : _mm512_slli_epi16(bytes, 8);
    return is_signed ? _mm512_srai_epi16(high, 8) : _mm512_srli_epi16(high, 8);
}

/* The prefix tells the signs: F2 for tdpbssd, F3 for tdpbsud, 66 for tdpbusd and none for tdpbuud. */
static __m512i add_byte_row(__m512i sums, const Row *inputs, const Row *weights, int words, int prefix) {
    bool signed_inputs = prefix == PREFIX_F2 || prefix == PREFIX_F3,
         signed_weights = prefix == PREFIX_F2 || prefix == PREFIX_66;
    for (int word = 0; word < words; word++)
        for (int odd = 0; odd < 2; odd++)
            sums = _mm512_add_epi32(
                sums, _mm512_madd_epi16(widen_bytes(_mm512_set1_epi32(inputs->words[word]), odd, signed_inputs),
                                        widen_bytes(weights[word].vector, odd, signed_weights)));
    return sums;
}

static void multiply(const Instruction *instruction) {
    int sum = instruction->reg, input = instruction->rm, weight = instruction->vvvv;
    Row *sums = use(sum);
    const Row *inputs = use(input), *weights = use(weight);
    const Configuration *shapes = &unit.shapes;
    int words = shapes->rows[weight];
    if (sum == input || sum == weight || input == weight) fault("a product names one tile twice");
    if (shapes->rows[sum] != shapes->rows[input] || shapes->row_bytes[sum] != shapes->row_bytes[weight] ||
        shapes->row_bytes[input] != WORD * words)
        fault("the shapes of a product's tiles do not match");
    for (int row = 0; row < shapes->rows[sum]; row++) {
        __m512i result = instruction->opcode == MULTIPLY_BFLOAT16
                             ? add_bfloat16_row(sums[row].vector, &inputs[row], weights, words)
                             : add_byte_row(sums[row].vector, &inputs[row], weights, words, instruction->prefix);
        sums[row].vector = _mm512_maskz_mov_epi32(used_words(sum), result);
    }
}

bool run_tile_instruction(const Instruction *instruction) {
    int opcode = instruction->opcode;
    if (instruction->is_evex || instruction->vector_bytes != 16) return false;
    if (opcode == CONFIGURE && instruction->prefix == PREFIX_F2) {
        memset(use(instruction->reg), 0, sizeof *unit.tiles);
    } else if (opcode == CONFIGURE && instruction->prefix == PREFIX_NONE) {
        Configuration shapes = {0}; /* which is what tilerelease loads */
        if (instruction->rm < 0) memcpy(&shapes, instruction->base + instruction->index, sizeof shapes);
        configure(&shapes);
    } else if (opcode == MOVE && instruction->prefix != PREFIX_NONE) {
        move(instruction);
    } else if (opcode == MULTIPLY_BYTES || (opcode == MULTIPLY_BFLOAT16 && instruction->prefix == PREFIX_F3)) {
        multiply(instruction);
    } else {
        return false;
    }
    return true;
}

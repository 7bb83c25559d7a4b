/* flatbuffer.c - the FlatBuffers wire format. Every access goes through flat_bytes, which checks its bounds.
 * Numbers are little-endian. A table starts with the signed distance back to its vtable, which holds its own size,
 * the table's size, and each field's 16-bit offset in the table: zero if the field is absent. A field that is a
 * table, vector or string holds the unsigned distance forward to it. Vectors and strings start with their length. */
#include "frontend/tflite/flatbuffer.h"

#include <string.h>

enum { VTABLE_ENTRY_BYTES = 2, VTABLE_HEADER_ENTRIES = 2 };

void flat_damage(Flatbuffer *file, const char *damage) {
    if (!file->damage) file->damage = damage;
}

Bytes flat_bytes(Flatbuffer *file, uint64_t position, uint64_t size) {
    if (position <= file->bytes.size && size <= file->bytes.size - position)
        return (Bytes){file->bytes.data + position, size};
    flat_damage(file, "truncated or damaged: it refers to bytes beyond its end");
    return (Bytes){0};
}

static uint64_t load_unsigned(Flatbuffer *file, uint64_t position, int size) {
    Bytes bytes = flat_bytes(file, position, (uint64_t)size);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++) value |= (uint64_t)bytes.data[i] << 8 * i;
    return value;
}

static int64_t load_signed(Flatbuffer *file, uint64_t position, int size) {
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return (int64_t)((load_unsigned(file, position, size) ^ sign) - sign);
}

static float load_float(Flatbuffer *file, uint64_t position) {
    uint32_t bits = (uint32_t)load_unsigned(file, position, sizeof bits);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Here and below, position zero stands for something absent. */
static uint64_t follow(Flatbuffer *file, uint64_t position) {
    return position ? position + load_unsigned(file, position, FLAT_OFFSET_BYTES) : 0;
}

FlatTable flat_root(Flatbuffer *file) {
    return (FlatTable){file, load_unsigned(file, 0, FLAT_OFFSET_BYTES)};
}

static uint64_t vtable_entry(FlatTable table, int entry) {
    uint64_t vtable = table.position - (uint64_t)load_signed(table.file, table.position, FLAT_OFFSET_BYTES);
    return load_unsigned(table.file, vtable + (uint64_t)entry * VTABLE_ENTRY_BYTES, VTABLE_ENTRY_BYTES);
}

static int field_count(FlatTable table) {
    int entries = table.position ? (int)vtable_entry(table, 0) / VTABLE_ENTRY_BYTES : 0;
    return entries > VTABLE_HEADER_ENTRIES ? entries - VTABLE_HEADER_ENTRIES : 0;
}

static uint64_t field_position(FlatTable table, int field) {
    uint64_t offset = field < field_count(table) ? vtable_entry(table, VTABLE_HEADER_ENTRIES + field) : 0;
    return offset ? table.position + offset : 0;
}

int flat_last_field(FlatTable table) {
    int field = field_count(table) - 1;
    while (field >= 0 && !field_position(table, field)) field--;
    return field;
}

int64_t flat_integer(FlatTable table, int field, int bytes, int64_t fallback) {
    uint64_t position = field_position(table, field);
    return position ? load_signed(table.file, position, bytes) : fallback;
}

float flat_float(FlatTable table, int field) {
    uint64_t position = field_position(table, field);
    return position ? load_float(table.file, position) : 0;
}

FlatTable flat_table(FlatTable table, int field) {
    return (FlatTable){table.file, follow(table.file, field_position(table, field))};
}

FlatVector flat_vector(FlatTable table, int field, int item_bytes) {
    uint64_t position = flat_table(table, field).position;
    uint64_t count = position ? load_unsigned(table.file, position, FLAT_OFFSET_BYTES) : 0;
    Bytes items = flat_bytes(table.file, position + FLAT_OFFSET_BYTES, count * (uint64_t)item_bytes);
    return (FlatVector){table.file, position + FLAT_OFFSET_BYTES, (int64_t)items.size / item_bytes, item_bytes};
}

const char *flat_string(FlatTable table, int field) {
    FlatVector letters = flat_vector(table, field, 1);
    if (letters.count == 0) return "";
    if (load_unsigned(table.file, letters.position + (uint64_t)letters.count, 1) != 0)
        flat_damage(table.file, "damaged: a name has no end");
    return table.file->damage ? "" : (const char *)table.file->bytes.data + letters.position;
}

static uint64_t item_position(FlatVector vector, int64_t index) {
    if (index >= 0 && index < vector.count) return vector.position + (uint64_t)(index * vector.item_bytes);
    flat_damage(vector.file, "damaged: an index is out of range");
    return 0;
}

int64_t flat_integer_at(FlatVector vector, int64_t index) {
    uint64_t position = item_position(vector, index);
    return position ? load_signed(vector.file, position, vector.item_bytes) : 0;
}

float flat_float_at(FlatVector vector, int64_t index) {
    uint64_t position = item_position(vector, index);
    return position ? load_float(vector.file, position) : 0;
}

FlatTable flat_table_at(FlatVector vector, int64_t index) {
    return (FlatTable){vector.file, follow(vector.file, item_position(vector, index))};
}

/* Implements index.h. Points at which the entropy decoder can enter a baseline scan. */
#include "index.h"

enum { VERSION = 1, CHECKSUM_AT = 1, INTERVAL_AT = 5, ENTRIES_AT = 7, ENTRY_SIZE = 8 };
enum { POSITION_BITS = 28, DC_BITS = 12, DC_BIAS = 1 << (DC_BITS - 1) };
enum { HASH_LANES = 32 };

INLINE uint64_t read_number(const uint8_t *bytes, int size) {
    uint64_t number = 0;
    memcpy(&number, bytes, size);
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    number = __builtin_bswap64(number);
#endif
    return number;
}

static void write_number(uint8_t *bytes, int size, uint64_t number) {
    for (int i = 0; i < size; i++) bytes[i] = (uint8_t)(number >> 8 * i);
}

typedef uint32_t Hashes __attribute__((vector_size(32)));
#define MIX(hash, word) (hash = (hash ^ (word)) * 0x9E3779B1u, hash ^= hash >> 15)

/* Independent lanes make it as fast as reading the bytes. */
INLINE uint32_t hash_bytes(uint32_t hash, Bytes bytes) {
    Hashes lanes[HASH_LANES / 8] = {0}, words;
    MIX(hash, (uint32_t)(bytes.end - bytes.start));
    while (bytes.end - bytes.start >= 4 * HASH_LANES) {
        __builtin_prefetch((const void *)((uintptr_t)bytes.start + 2048));
        __builtin_prefetch((const void *)((uintptr_t)bytes.start + 2048 + 64));
        UNROLLED (i, HASH_LANES / 8) {
            memcpy(&words, bytes.start, sizeof words);
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
            UNROLLED (j, 8) words[j] = __builtin_bswap32(words[j]);
#endif
            MIX(lanes[i], words), bytes.start += sizeof words;
        }
    }
    for (int i = 0; i < HASH_LANES; i++) MIX(hash, lanes[i / 8][i % 8]);
    while (bytes.start < bytes.end) MIX(hash, *bytes.start++);
    return hash;
}

FAST static uint32_t hash_bytes_fast(uint32_t hash, Bytes bytes) { return hash_bytes(hash, bytes); }

static uint32_t checksum(const Decoder *decoder, Bytes file, Bytes index) {
    index.start += INTERVAL_AT;
    return decoder->fast ? hash_bytes_fast(hash_bytes_fast(0, file), index) : hash_bytes(hash_bytes(0, file), index);
}

void index_seal(const Decoder *decoder, Bytes file, uint8_t *index, size_t size) {
    if (size >= ENTRIES_AT) write_number(index + CHECKSUM_AT, 4, checksum(decoder, file, (Bytes){index, index + size}));
}

/* The DC value that the first block of `mcu` builds on. */
static int predictor(const Decoder *decoder, int index, uint32_t mcu) {
    if (index >= decoder->header.component_count || mcu % decoder->stream.interval_mcus == 0) return 0;
    const Component *component = &decoder->header.components[index];
    size_t row = (mcu - 1) / decoder->header.mcu_columns, column = (mcu - 1) % decoder->header.mcu_columns;
    size_t last_row = (row + 1) * component->down - 1, last_column = (column + 1) * component->across - 1;
    return decoder->planes[index].dc[last_row * component->stride + last_column];
}

static Entry find_entry(const Decoder *decoder, int row, int column) {
    uint32_t mcu = (uint32_t)row * decoder->header.mcu_columns + column;
    Entry entry = {.position = decoder->planes[0].starts[(size_t)mcu * decoder->mcu_blocks]};
    for (int i = 0; i < 3; i++) entry.dc[i] = predictor(decoder, i, mcu);
    return entry;
}

size_t index_write(const Decoder *decoder, Bytes file, uint8_t *out) {
    const Header *header = &decoder->header;
    int per_row = ((int)index_room(file) - ENTRIES_AT) / ENTRY_SIZE / header->mcu_rows;
    if (per_row < 1 || decoder->stream.bounds[decoder->stream.interval_count] >> POSITION_BITS) return 0;
    int interval = divide_up(header->mcu_columns, per_row);
    size_t size = ENTRIES_AT;
    for (int row = 0; row < header->mcu_rows; row++) {
        for (int column = 0; column < header->mcu_columns; column += interval, size += ENTRY_SIZE) {
            Entry entry = find_entry(decoder, row, column);
            uint64_t packed = entry.position;
            for (int i = 0; i < 3; i++) packed |= (uint64_t)(entry.dc[i] + DC_BIAS) << (POSITION_BITS + i * DC_BITS);
            write_number(out + size, ENTRY_SIZE, packed);
        }
    }
    out[0] = VERSION;
    write_number(out + INTERVAL_AT, 2, interval);
    index_seal(decoder, file, out, size);
    return size;
}

bool index_open(const Decoder *decoder, Index *index, Bytes file, Bytes stored) {
    const Header *header = &decoder->header;
    if (header->progressive || stored.end - stored.start < ENTRIES_AT || stored.start[0] != VERSION) return false;
    int interval = (int)read_number(stored.start + INTERVAL_AT, 2);
    if (!interval) return false;
    *index = (Index){stored.start + ENTRIES_AT, interval, divide_up(header->mcu_columns, interval)};
    return stored.end - index->entries == (ptrdiff_t)index->per_row * header->mcu_rows * ENTRY_SIZE &&
           read_number(stored.start + CHECKSUM_AT, 4) == checksum(decoder, file, stored);
}

Entry index_entry(const Decoder *decoder, const Index *index, int row, int column) {
    if (!index->entries) return find_entry(decoder, row, column);
    size_t number = (size_t)row * index->per_row + column / index->interval;
    uint64_t packed = read_number(index->entries + number * ENTRY_SIZE, ENTRY_SIZE);
    Entry entry = {.position = packed & ((1u << POSITION_BITS) - 1)};
    for (int i = 0; i < 3; i++)
        entry.dc[i] = (int)(packed >> (POSITION_BITS + i * DC_BITS) & ((1u << DC_BITS) - 1)) - DC_BIAS;
    return entry;
}

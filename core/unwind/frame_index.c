#include "unwind/frame_index.h"

#include <dwarf.h>

#define FORMAT_MASK 0x0f
#define TABLE_ENCODING (DW_EH_PE_datarel | DW_EH_PE_sdata4) /* the only one that linkers write */
#define TABLE_ROW_SIZE 8

static prof_cursor cursor_at(const prof_frame_tables *tables, uint64_t address)
{
    prof_cursor cursor = prof_cursor_over(tables->bytes, tables->size);

    prof_cursor_take(&cursor, address - tables->address);
    return cursor;
}

static uint64_t address_of(const prof_frame_tables *tables, const prof_cursor *cursor)
{
    return tables->address + ((uintptr_t)cursor->next - (uintptr_t)tables->bytes);
}

static uint64_t read_number(prof_cursor *cursor, uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return prof_cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return prof_cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)prof_cursor_u32(cursor);
    case DW_EH_PE_udata2:
        return prof_cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)prof_cursor_u16(cursor);
    case DW_EH_PE_uleb128:
        return prof_cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return (uint64_t)prof_cursor_sleb(cursor);
    default:
        prof_cursor_fail(cursor);
        return 0;
    }
}

uint64_t prof_read_encoded(const prof_frame_tables *tables, prof_cursor *cursor, uint8_t encoding)
{
    uint64_t position = address_of(tables, cursor);
    uint64_t number = read_number(cursor, encoding);

    switch (encoding & ~FORMAT_MASK) {
    case DW_EH_PE_absptr:
        return number;
    case DW_EH_PE_pcrel:
        return position + number;
    case DW_EH_PE_datarel:
        return tables->index_address + number;
    default:
        prof_cursor_fail(cursor);
        return 0;
    }
}

/* The body of the CIE or FDE at `address`. */
static prof_cursor read_record(const prof_frame_tables *tables, uint64_t address)
{
    prof_cursor cursor = cursor_at(tables, address);
    uint64_t length = prof_cursor_u32(&cursor);

    if (length == UINT32_MAX) {
        length = prof_cursor_u64(&cursor);
    }
    return prof_cursor_split(&cursor, length);
}

static bool read_augmentation(const char *letters, prof_cursor data, prof_frame_entry *entry)
{
    for (; *letters != '\0'; letters++) {
        switch (*letters) {
        case 'R':
            entry->pointer_encoding = prof_cursor_u8(&data);
            break;
        case 'S':
            entry->is_signal_frame = true;
            break;
        case 'P': /* the personality routine */
            read_number(&data, prof_cursor_u8(&data));
            break;
        case 'L': /* the encoding of exception tables */
            prof_cursor_u8(&data);
            break;
        case 'B': /* arm64: signed with the B key */
        case 'G': /* arm64: a tagged stack frame */
            break;
        default:
            return false;
        }
    }
    return !data.failed;
}

static bool read_cie(const prof_frame_tables *tables, uint64_t address, prof_frame_entry *entry,
                     bool *augmented)
{
    prof_cursor cie = read_record(tables, address);
    uint32_t id = prof_cursor_u32(&cie);
    uint8_t version = prof_cursor_u8(&cie);
    const char *letters = prof_cursor_string(&cie);

    *augmented = letters[0] == 'z';
    if (id != 0 || (version != 1 && version != 3) || (letters[0] != '\0' && !*augmented)) {
        return false;
    }
    entry->code_alignment = prof_cursor_uleb(&cie);
    entry->data_alignment = prof_cursor_sleb(&cie);
    entry->return_column = version == 1 ? prof_cursor_u8(&cie) : prof_cursor_uleb(&cie);
    entry->pointer_encoding = DW_EH_PE_absptr;
    entry->is_signal_frame = false;
    if (*augmented &&
        !read_augmentation(letters + 1, prof_cursor_split(&cie, prof_cursor_uleb(&cie)), entry)) {
        return false;
    }
    entry->initial_instructions = cie;
    return !cie.failed;
}

static bool read_fde(const prof_frame_tables *tables, uint64_t address, prof_frame_entry *entry)
{
    prof_cursor fde = read_record(tables, address);
    uint64_t position = address_of(tables, &fde);
    uint32_t distance_to_cie = prof_cursor_u32(&fde);
    bool augmented;

    if (distance_to_cie == 0 || !read_cie(tables, position - distance_to_cie, entry, &augmented)) {
        return false;
    }
    entry->start = prof_read_encoded(tables, &fde, entry->pointer_encoding);
    entry->end = entry->start + read_number(&fde, entry->pointer_encoding);
    if (augmented) {
        prof_cursor_take(&fde, prof_cursor_uleb(&fde));
    }
    entry->instructions = fde;
    return !fde.failed;
}

/* Rows of (function, FDE), sorted by function. Empty if the header is bad. */
static prof_cursor read_table(const prof_frame_tables *tables)
{
    prof_cursor header = cursor_at(tables, tables->index_address);
    uint8_t version = prof_cursor_u8(&header);
    uint8_t section_encoding = prof_cursor_u8(&header);
    uint8_t count_encoding = prof_cursor_u8(&header);
    uint8_t table_encoding = prof_cursor_u8(&header);

    read_number(&header, section_encoding);
    uint64_t count = read_number(&header, count_encoding);
    if (version != 1 || table_encoding != TABLE_ENCODING || count > UINT32_MAX) {
        prof_cursor_fail(&header);
    }
    return prof_cursor_split(&header, count * TABLE_ROW_SIZE);
}

static uint64_t read_cell(const prof_frame_tables *tables, prof_cursor table, size_t row,
                          size_t column)
{
    prof_cursor_take(&table, row * TABLE_ROW_SIZE + column * sizeof(int32_t));
    return tables->index_address + (uint64_t)(int32_t)prof_cursor_u32(&table);
}

static size_t count_rows_up_to(const prof_frame_tables *tables, prof_cursor table, uint64_t address)
{
    size_t low = 0;
    size_t high = table.left / TABLE_ROW_SIZE;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (read_cell(tables, table, middle, 0) <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool prof_find_frame_entry(const prof_frame_tables *tables, uint64_t address,
                           prof_frame_entry *entry)
{
    prof_cursor table = read_table(tables);
    size_t rows = count_rows_up_to(tables, table, address);

    return rows > 0 && read_fde(tables, read_cell(tables, table, rows - 1, 1), entry) &&
           address >= entry->start && address < entry->end;
}

void prof_narrow_to_gap(const prof_frame_tables *tables, uint64_t address, uint64_t *start,
                        uint64_t *end)
{
    prof_cursor table = read_table(tables);
    size_t rows = count_rows_up_to(tables, table, address);
    prof_frame_entry before;

    if (rows > 0 && read_fde(tables, read_cell(tables, table, rows - 1, 1), &before)) {
        *start = before.end;
    }
    if (rows < table.left / TABLE_ROW_SIZE) {
        *end = read_cell(tables, table, rows, 0);
    }
}

bool prof_find_function(const prof_frame_tables *tables, uint64_t address, uint64_t *start,
                        uint64_t *end)
{
    prof_frame_entry entry;

    if (!prof_find_frame_entry(tables, address, &entry)) {
        return false;
    }
    *start = entry.start;
    *end = entry.end;
    return true;
}

#include "offloadd/transfer/labels.h"

#include <stdlib.h>
#include <string.h>

#define ABSENT UINT16_MAX
#define LABEL(field)                                                                               \
    {                                                                                              \
#field, offsetof(struct record, field)                                                     \
    }

static const struct {
    const char *name;
    size_t offset;
} known[] = {LABEL(peer),  LABEL(method),  LABEL(uri),        LABEL(protocol), LABEL(host),
             LABEL(range), LABEL(referer), LABEL(user_agent), LABEL(file),     LABEL(group)};

/* The known labels and then each tag's name and value, every one a length and its bytes. */
struct labels {
    uint8_t tag_count;
    char packed[];
};

static struct text *label_in(const struct record *record, size_t index)
{
    return (struct text *)(void *)((char *)record + known[index].offset);
}

static struct text text_number(const struct record *record, size_t index)
{
    if (index >= ARRAY_LEN(known)) {
        const struct field *tag = &record->tags[(index - ARRAY_LEN(known)) / 2];
        return (index - ARRAY_LEN(known)) % 2 ? tag->value : tag->name;
    }

    struct text text = *label_in(record, index);
    return (struct text){text.ptr, MIN(text.len, RECORD_TEXT_MAX)};
}

struct labels *labels_pack(const struct record *record)
{
    size_t count = ARRAY_LEN(known) + 2 * record->tag_count, size = 0;

    for (size_t i = 0; i < count; i++)
        size += sizeof(uint16_t) + text_number(record, i).len;
    struct labels *labels = malloc(sizeof *labels + size);
    if (!labels)
        return NULL;

    char *out = labels->packed;
    labels->tag_count = (uint8_t)record->tag_count;
    for (size_t i = 0; i < count; i++) {
        struct text text = text_number(record, i);
        out = mempcpy(out, &(uint16_t){text.ptr ? (uint16_t)text.len : ABSENT}, sizeof(uint16_t));
        if (text.ptr)
            out = mempcpy(out, text.ptr, text.len);
    }
    return labels;
}

static struct text take_text(const char **in)
{
    uint16_t length;

    memcpy(&length, *in, sizeof length);
    *in += sizeof length;
    if (length == ABSENT)
        return (struct text){0};
    *in += length;
    return (struct text){*in - length, length};
}

void labels_unpack(const struct labels *labels, struct record *record,
                   struct field tags[WIRE_TAGS_MAX])
{
    const char *in = labels->packed;

    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        *label_in(record, i) = take_text(&in);
    for (size_t i = 0; i < labels->tag_count; i++) {
        tags[i].name = take_text(&in);
        tags[i].value = take_text(&in);
    }
    record->tags = tags;
    record->tag_count = labels->tag_count;
}

void labels_save(const struct labels *labels, struct state_writer *writer)
{
    struct field tags[WIRE_TAGS_MAX];
    struct record record = {0};

    labels_unpack(labels, &record, tags);
    wire_put_map(&writer->out, ARRAY_LEN(known) + 1);
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        wire_pair_bytes(&writer->out, known[i].name, *label_in(&record, i));
    wire_put_key(&writer->out, "tags");
    wire_put_array(&writer->out, record.tag_count);
    for (size_t i = 0; i < record.tag_count; i++) {
        wire_put_map(&writer->out, 2);
        wire_pair_bytes(&writer->out, "name", tags[i].name);
        wire_pair_bytes(&writer->out, "value", tags[i].value);
    }
}

struct labels *labels_restore(struct state_reader *reader, const msgpack_object *saved)
{
    msgpack_object_array listed = state_need_array(reader, saved, "tags");
    struct field tags[WIRE_TAGS_MAX];
    struct record record = {.tags = tags, .tag_count = MIN(listed.size, WIRE_TAGS_MAX)};
    size_t tag_bytes = 0;

    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        *label_in(&record, i) = wire_get_text(saved, known[i].name);
    for (size_t i = 0; i < record.tag_count; i++) {
        tags[i] = (struct field){wire_get_text(&listed.ptr[i], "name"),
                                 wire_get_text(&listed.ptr[i], "value")};
        tag_bytes += tags[i].name.len + tags[i].value.len;
    }

    struct labels *labels = tag_bytes <= WIRE_TAG_BYTES_MAX ? labels_pack(&record) : NULL;
    reader->broken |= !labels;
    return labels;
}

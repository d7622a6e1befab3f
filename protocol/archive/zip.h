/*
 * zip.h: where each byte of an uncompressed ZIP lies. Checksums follow the data, in descriptors, so
 * the size and layout are known before any member is read.
 */
#pragma once

#include "protocol/http/plan.h"

#define ZIP_NAME_MAX 1024
#define ZIP_RECORD_MAX (ZIP_NAME_MAX + 256)

struct zip_entry {
    /* The caller fills these, for members that are files, before zip_lay_out(). */
    uint64_t size;
    struct timespec file_mtime;
    /* zip_lay_out() fills these, unless the member is a file with no checksum given. */
    bool has_crc32;
    uint32_t crc32;

    uint64_t local_at, data_at, central_at;
};

struct zip {
    const struct wire_member *members;
    struct zip_entry *entries; /* one per member, zeroed at first */
    size_t count;
    uint64_t central_at, end_at, size;
    int64_t newest_mtime; /* also the time of members that have none */
};

enum zip_part_kind {
    ZIP_LOCAL,
    ZIP_DATA,
    ZIP_DESCRIPTOR,
    ZIP_CENTRAL,
    ZIP_END
};

struct zip_part {
    enum zip_part_kind kind;
    size_t member;
    uint64_t at, size; /* within the archive */
};

bool zip_member_is_file(const struct wire_member *member);

/* Returns false when the archive would pass INT64_MAX bytes. */
bool zip_lay_out(struct zip *zip);
/* Size, a strong ETag and a name that gives application/zip. No date: a list has none. */
void zip_resource(const struct zip *zip, struct resource *resource);

/* The part that holds `offset`, which is below `zip->size`. Only files have descriptors. */
struct zip_part zip_locate(const struct zip *zip, uint64_t offset);
/* Writes any part but ZIP_DATA. Descriptors and central records need the entry's checksum. */
void zip_render(const struct zip *zip, struct zip_part part, char out[ZIP_RECORD_MAX]);

/* Start with 0. */
uint32_t zip_crc32(uint32_t crc, const void *data, size_t len);
